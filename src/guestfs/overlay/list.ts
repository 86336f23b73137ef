import type { Inode } from "../ext4/inode.js";
import type { DiskReader } from "../../disk/extents.js";
import type { FileEntry } from "./entry.js";
import { childPath, openLayer, resolve } from "./upper.js";
import { describe, type OpenEntry, Walk } from "./walk.js";

/** What lies under `path`, down to `depth` levels, or else the one entry that `path` names. */
export async function listLayer(
  disk: DiskReader,
  path: string,
  depth: number,
  signal?: AbortSignal,
): Promise<FileEntry[]> {
  const start = await resolve(await openLayer(disk, signal), path, "keep");
  const top = await describe(start.path, start.inode);
  if (top.type !== "directory") return [top];

  const { pace } = start.inode.volume;
  const walk = new Walk();
  const hardLinked = new Set<number>();
  const entries: FileEntry[] = [];

  const addChildren = async (parent: OpenEntry, directory: Inode, level: number): Promise<void> => {
    for (const { name, inode } of await walk.children(directory, level)) {
      if (pace.due) await pace.rest();
      const entry = await describe(childPath(parent.path, name), inode);
      if (level <= depth) entries.push(entry);
      if (entry.type === "directory") await addChildren(entry, inode, level + 1);
      else if (hardLinked.has(inode.number)) continue;
      else if (inode.links > 1) hardLinked.add(inode.number);
      parent.sizeBytes += entry.sizeBytes;
      parent.allocatedBytes += entry.allocatedBytes;
    }
  };
  await addChildren(top, start.inode, 1);
  return entries;
}
