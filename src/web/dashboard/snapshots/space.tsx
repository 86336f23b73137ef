import { hierarchy, type HierarchyRectangularNode, treemap, treemapSquarify } from "d3-hierarchy";
import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { formatBytes, printable } from "../../../text.js";
import type { SnapshotJson, SpaceJson } from "../../contract.js";
import { useContents } from "../load.js";
import { Await, counted, Empty } from "../parts.js";
import { param } from "../router.js";
import { Crumbs } from "./crumbs.js";
import { baseName, pageOf, routeOf } from "./names.js";

const LABEL_HEIGHT = 22;
const LABEL_WIDTH = 44;
const SIZE_WIDTH = 60;
const GAP = 3;
const HUES = 6;

type Tile = HierarchyRectangularNode<SpaceJson>;

export function Space({ snapshot }: { snapshot: SnapshotJson }): VNode {
  const path = param("path") || "/";
  const loaded = useContents<SpaceJson>(routeOf(snapshot, "space", { path }));
  return (
    <>
      <div class="heading place">
        <Crumbs snapshot={snapshot} tab="space" path={loaded.data?.path ?? path} />
        {loaded.data && <span class="amount">{formatBytes(loaded.data.allocatedBytes)}</span>}
      </div>
      <Await loaded={loaded} label="Reading the disk">
        {(space) =>
          space.children.length > 0 ? (
            <Treemap key={space.path} snapshot={snapshot} space={space} />
          ) : (
            <Empty title="Nothing here takes space">
              <p>A snapshot holds what the guest wrote. Files that come from the image are not counted.</p>
            </Empty>
          )
        }
      </Await>
    </>
  );
}

function Treemap({ snapshot, space }: { snapshot: SnapshotJson; space: SpaceJson }): VNode {
  const box = useRef<HTMLDivElement>(null);
  const [[width, height], setSize] = useState([0, 0]);
  useLayoutEffect(() => {
    const measure = (): void => setSize([box.current?.clientWidth ?? 0, box.current?.clientHeight ?? 0]);
    const observer = new ResizeObserver(measure);
    if (box.current) observer.observe(box.current);
    if (document.activeElement === document.body) box.current?.focus();
    measure();
    return () => observer.disconnect();
  }, []);
  const root = useMemo(() => layOutTiles(space, width, height), [space, width, height]);

  return (
    <div ref={box} class="treemap" role="group" aria-label="What takes the space" tabIndex={-1}>
      {root.children?.flatMap((top, index) =>
        visibleIn(top).map((tile) => (
          <TileLink key={`${tile.data.type} ${tile.data.path}`} {...{ snapshot, tile }} hue={index % HUES} />
        )),
      )}
    </div>
  );
}

function layOutTiles(space: SpaceJson, width: number, height: number): Tile {
  const tree = hierarchy(space).sum(({ allocatedBytes, children }) => (children.length > 0 ? 0 : allocatedBytes));
  return treemap<SpaceJson>()
    .tile(treemapSquarify.ratio(1.3))
    .size([width, height])
    .round(true)
    .paddingInner(GAP)
    .paddingOuter(({ depth }) => (depth > 0 ? GAP : 0))
    .paddingTop(({ depth }) => (depth > 0 ? LABEL_HEIGHT : 0))(tree);
}

/** A tile, and then what is inside it if there is room. */
function visibleIn(tile: Tile): Tile[] {
  const [width, height] = [tile.x1 - tile.x0, tile.y1 - tile.y0];
  if (width < 2 || height < 2) return [];
  const roomy = width >= LABEL_WIDTH && height >= 2 * LABEL_HEIGHT;
  return [tile, ...((roomy && tile.children?.flatMap(visibleIn)) || [])];
}

function TileLink({ snapshot, tile, hue }: { snapshot: SnapshotJson; tile: Tile; hue: number }): VNode {
  const { x0, x1, y0, y1, depth } = tile;
  const { path, type, allocatedBytes, count = 0 } = tile.data;
  const name =
    type === "rest" ? `${counted(count, "smaller item")}` : `${baseName(path)}${type === "directory" ? "/" : ""}`;
  const size = formatBytes(allocatedBytes);
  const tall = !tile.children && x1 - x0 >= SIZE_WIDTH && y1 - y0 >= 2 * LABEL_HEIGHT;
  return (
    <a
      class={`tile ${type} hue-${hue} depth-${depth} ${tall ? "tall" : ""}`}
      href={pageOf(snapshot, type === "directory" ? "space" : "files", { path })}
      title={`${type === "rest" ? `${name} in ` : ""}${printable(path)}\n${size}`}
      aria-label={`${name} ${size}`}
      // The keyboard goes down one level at a time.
      tabIndex={depth > 1 ? -1 : undefined}
      aria-hidden={depth > 1}
      style={{ left: `${x0}px`, top: `${y0}px`, width: `${x1 - x0}px`, height: `${y1 - y0}px` }}
    >
      {x1 - x0 >= LABEL_WIDTH && y1 - y0 >= LABEL_HEIGHT && (
        <span>
          <b>{name}</b>
          <small>{size}</small>
        </span>
      )}
    </a>
  );
}
