import type { FsNode } from "../node.js";
import type { DiskReader } from "../../disk/extents.js";
import type { FileEntry } from "./entry.js";
import { childPath, openUpper, resolve } from "./upper.js";
import { toFileEntry, type OpenEntry, Walk } from "./walk.js";

/** What lies under `path`, down to `depth` levels, or else the one entry that `path` names. */
export async function listTree(
  disk: DiskReader,
  path: string,
  depth: number,
  signal?: AbortSignal,
): Promise<FileEntry[]> {
  const start = await resolve(await openUpper(disk, signal), path, "keep");
  const top = await toFileEntry(start.path, start.node);
  if (top.type !== "directory") return [top];

  const { pace } = start.node.volume;
  const walk = new Walk();
  const hardLinked = new Set<number>();
  const entries: FileEntry[] = [];

  const addChildren = async (parent: OpenEntry, directory: FsNode, level: number): Promise<void> => {
    for (const { name, node } of await walk.children(directory, level)) {
      if (pace.due) await pace.rest();
      const entry = await toFileEntry(childPath(parent.path, name), node);
      if (level <= depth) entries.push(entry);
      if (entry.type === "directory") await addChildren(entry, node, level + 1);
      else if (hardLinked.has(node.id)) continue;
      else if (node.links > 1) hardLinked.add(node.id);
      parent.sizeBytes += entry.sizeBytes;
      parent.allocatedBytes += entry.allocatedBytes;
    }
  };
  await addChildren(top, start.node, 1);
  return entries;
}
