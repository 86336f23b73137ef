import type { VNode } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { formatBytes } from "../../../cli/text.js";
import type { SnapshotJson } from "../../contract.js";
import { LongList, ROW_HEIGHT } from "../long-list.js";
import { Age, Badge, Empty, SizeBar } from "../parts.js";
import { layOut, type Placed } from "./layout.js";
import { hrefOf, titleOf, conditionText } from "./names.js";

const LANE_WIDTH = 16;

type Row = Placed<SnapshotJson>;

interface Props {
  snapshots: readonly SnapshotJson[];
  open: SnapshotJson | undefined;
  tab: string | undefined;
}

export function Graph({ snapshots, open, tab }: Props): VNode {
  const [filter, setFilter] = useState("");
  const graph = useMemo(() => layOut(snapshots), [snapshots]);
  const rows = useMemo(() => matching(graph, filter), [graph, filter]);
  const largest = snapshots.reduce((most, each) => Math.max(most, each.allocatedBytes ?? 0), 0);
  const total = rows.reduce((sum, { node }) => sum + (node.allocatedBytes ?? 0), 0);

  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const onKeyDown = (event: KeyboardEvent): void => {
      if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, []);

  return (
    <section class="pane graph" aria-label="Chains">
      <div class="toolbar">
        <input
          ref={input}
          type="search"
          aria-label="Filter snapshots"
          aria-keyshortcuts="/"
          placeholder="Filter snapshots"
          value={filter}
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
        <span class="muted" role="status">
          {rows.length.toLocaleString("en")} {rows.length === 1 ? "snapshot" : "snapshots"} · {formatBytes(total)}
        </span>
      </div>
      {rows.length === 0 ? (
        <Empty title="Nothing matches">
          <p>Every word has to be in the name, a label, the image or the digest.</p>
        </Empty>
      ) : (
        <LongList
          key={filter}
          label="Snapshots"
          items={rows}
          inheritsFocus
          selected={rows.findIndex(({ node }) => node === open)}
          hrefOf={({ node }) => hrefOf(node, tab)}
        >
          {(row) => <GraphRow row={row} largest={largest} />}
        </LongList>
      )}
    </section>
  );
}

/** Matches are drawn without lines, since what lies between them is hidden. */
function matching(graph: Row[], filter: string): Row[] {
  const words = filter.toLowerCase().match(/\S+/g);
  if (!words) return graph;
  return graph.flatMap(({ node }) => {
    const labels = node.labels.map((pair) => pair.join("="));
    const text = [node.name, node.digest, node.imageRef, node.damage && conditionText(node), ...labels]
      .join(" ")
      .toLowerCase();
    return words.every((word) => text.includes(word)) ? { node, lane: 0, joint: "root", hasChildren: false } : [];
  });
}

function GraphRow({ row, largest }: { row: Row; largest: number }): VNode {
  const { node } = row;
  return (
    <>
      <Lines {...row} />
      <span class="name">{titleOf(node)}</span>
      {node.damage && <Badge tone="bad">{conditionText(node)}</Badge>}
      {node.parent && !node.parentId && <Badge tone="warn">parent missing</Badge>}
      <span class="age">{node.digest && <Age time={node.createdAt} />}</span>
      <SizeBar bytes={node.allocatedBytes} largest={largest} />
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
