import { posix } from "node:path";
import type { FileEntry } from "../sdk/index.js";
import type { SpaceJson } from "./contract.js";

export const SPACE_DEPTH = 3;
/** Less than this part of the whole would be a speck on a treemap. */
const SMALLEST_SHARE = 1 / 400;

type Sized = Pick<FileEntry, "path" | "type" | "allocatedBytes">;

/** The entries under `top` as a tree, largest first. A folder's smallest entries are summed into one `rest`. */
export function spaceOf(top: Sized, entries: readonly Sized[]): SpaceJson {
  const byFolder = new Map<string, Sized[]>();
  for (const entry of entries) {
    const folder = posix.dirname(entry.path);
    if (entry.allocatedBytes > 0 && !byFolder.get(folder)?.push(entry)) byFolder.set(folder, [entry]);
  }
  const total = top.type === "directory" ? sumOf(byFolder.get(top.path) ?? []) : top.allocatedBytes;

  const nodeOf = ({ path, type, allocatedBytes }: Sized): SpaceJson => {
    const inside = (byFolder.get(path) ?? []).toSorted((a, b) => b.allocatedBytes - a.allocatedBytes);
    const children = inside.filter((entry) => entry.allocatedBytes >= total * SMALLEST_SHARE).map(nodeOf);
    const rest = inside.slice(children.length);
    if (rest.length > 0)
      children.push({ path, type: "rest", allocatedBytes: sumOf(rest), count: rest.length, children: [] });
    return { path, type, allocatedBytes, children };
  };
  return nodeOf({ ...top, allocatedBytes: total });
}

function sumOf(entries: readonly Sized[]): number {
  return entries.reduce((sum, { allocatedBytes }) => sum + allocatedBytes, 0);
}
