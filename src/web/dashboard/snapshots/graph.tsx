import type { VNode } from "preact";
import { useMemo, useRef } from "preact/hooks";
import { formatBytes } from "../../../text.js";
import type { SnapshotJson } from "../../contract.js";
import { SearchField } from "../controls.js";
import { LongList, ROW_HEIGHT } from "../long-list.js";
import { Age, counted, Empty, Name, SizeBar } from "../parts.js";
import { param, setParam } from "../router.js";
import { layOut, type Placed } from "./layout.js";
import { Marks, snapshotMatcher } from "./marks.js";
import { pageOf, titleOf } from "./names.js";

const LANE_WIDTH = 16;

type Row = Placed<SnapshotJson>;

interface Props {
  snapshots: readonly SnapshotJson[];
  open: SnapshotJson | undefined;
  tab: string | undefined;
}

export function Graph({ snapshots, open, tab }: Props): VNode {
  const filter = param("q");
  const field = useRef<HTMLInputElement>(null);
  const graph = useMemo(() => layOut(snapshots), [snapshots]);
  const rows = useMemo(() => matching(graph, filter), [graph, filter]);
  const largest = snapshots.reduce((most, each) => Math.max(most, each.allocatedBytes ?? 0), 0);
  const total = rows.reduce((sum, { node }) => sum + (node.countedBytes ?? node.allocatedBytes ?? 0), 0);

  return (
    <section class="pane graph" aria-label="Chains">
      <div class="toolbar">
        <SearchField
          label="Filter snapshots"
          shortcut="/"
          field={field}
          value={filter}
          onChange={(text) => setParam("q", text)}
        />
        <span class="muted" role="status">
          {counted(rows.length, "snapshot")} · {formatBytes(total)}
        </span>
      </div>
      {rows.length === 0 ? (
        <Empty title="Nothing matches">
          <p>
            Every word has to be in the name, a badge, a label or the image, or start the digest. <code>key=value</code>{" "}
            finds that very label.
          </p>
        </Empty>
      ) : (
        <LongList
          label="Snapshots"
          view={`snapshots ${filter}`}
          field={field}
          items={rows}
          inheritsFocus
          selected={rows.findIndex(({ node }) => node === open)}
          hrefOf={({ node }) => pageOf(node, tab)}
        >
          {(row) => (
            <>
              <Lines {...row} />
              <SnapshotCells snapshot={row.node} largest={largest} />
            </>
          )}
        </LongList>
      )}
    </section>
  );
}

/** Matches are drawn without lines, since what lies between them is hidden. */
function matching(graph: Row[], filter: string): Row[] {
  if (!filter.trim()) return graph;
  const matches = snapshotMatcher(filter);
  return graph.flatMap(({ node }) => (matches(node) ? { node, lane: 0, joint: "root", hasChildren: false } : []));
}

function SnapshotCells({ snapshot, largest }: { snapshot: SnapshotJson; largest: number }): VNode {
  return (
    <>
      <Name text={titleOf(snapshot)} />
      <Marks snapshot={snapshot} />
      <span class="age">{snapshot.digest && <Age time={snapshot.createdAt} />}</span>
      <SizeBar bytes={snapshot.allocatedBytes} shared={snapshot.sharedBytes} largest={largest} />
    </>
  );
}

function Lines({ node, lane, joint, hasChildren }: Row): VNode {
  const centreOf = (column: number): number => (column + 0.5) * LANE_WIDTH;
  const [x, y] = [centreOf(lane), ROW_HEIGHT / 2];
  const strokes = Array.from({ length: lane }, (_, column) => `M${centreOf(column)} 0V${ROW_HEIGHT}`);
  if (joint === "straight") strokes.push(`M${x} 0V${y}`);
  if (joint === "branch") strokes.push(`M${x - LANE_WIDTH} 2Q${x - LANE_WIDTH} ${y} ${x} ${y}`);
  if (hasChildren) strokes.push(`M${x} ${y}V${ROW_HEIGHT}`);
  return (
    <svg class="lines" width={(lane + 1) * LANE_WIDTH} height={ROW_HEIGHT} aria-hidden="true">
      <path d={strokes.join("")} />
      <circle cx={x} cy={y} r="4" class={node.damage ? "damaged" : node.parentId ? undefined : "root"} />
    </svg>
  );
}
