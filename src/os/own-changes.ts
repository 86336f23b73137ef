// Tells this process's changes to a folder from those of others, without reading the folder.
import { statSync } from "node:fs";
import { dirname } from "node:path";
import { statOf } from "./stamp.js";

interface FolderState {
  /** Differs once an entry has come, gone or been renamed. */
  readonly stamp: string;
  /** The link count tells of a subfolder that came or went within one tick of the clock. */
  readonly links: number;
}

/** For each folder that is followed: its stamp after our last change, or null if another may have changed it too. */
const followed = new Map<string, string | null>();

/** Null where the filesystem does not count subfolders, so that a change could go unseen. */
export function folderStamp(folder: string): string | null {
  return stateOf(folder)?.stamp ?? null;
}

/** Runs `work`. Gives the folder's new stamp too, if it had `stamp` and only `ownChange` has changed it since. */
export async function following<Result>(
  folder: string,
  stamp: string | null,
  work: () => Promise<Result>,
): Promise<{ result: Result; stamp: string | null }> {
  followed.set(folder, stamp);
  try {
    return { result: await work(), stamp: followed.get(folder) ?? null };
  } finally {
    followed.delete(folder);
  }
}

export function isFollowed(folder: string): boolean {
  return followed.has(folder);
}

/** Runs one system call that makes, replaces or takes away the entry at `path`. */
export async function ownChange<Result>(path: string, change: () => Result | Promise<Result>): Promise<Result> {
  const folder = dirname(path);
  const expected = followed.get(folder);
  if (!expected) return change();
  const othersIn = (state: FolderState): number => state.links - Number(statOf(path)?.isDirectory() ?? false);
  const before = stateOf(folder);
  const others = before?.stamp === expected ? othersIn(before) : null;
  followed.set(folder, null);
  const result = await change();
  const after = stateOf(folder);
  if (after && othersIn(after) === others) followed.set(folder, after.stamp);
  return result;
}

function stateOf(folder: string): FolderState | null {
  const stats = statSync(folder, { bigint: true, throwIfNoEntry: false });
  if (!stats || stats.nlink <= 2n) return null;
  return { stamp: `${stats.ino}:${stats.nlink}:${stats.mtimeNs}:${stats.ctimeNs}`, links: Number(stats.nlink) };
}
