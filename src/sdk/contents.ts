import type { Readable } from "node:stream";
import type { FileChange, FileEntry } from "../backend/local/contents/entry.js";
import type { DiskReader } from "../disk/extents.js";
import { InvalidArgumentError } from "../errors.js";
import type { OperationOptions } from "../progress.js";
import { type SnapshotRef, withLocalTarget } from "./target.js";

export type { FileChange, FileEntry, FileType } from "../backend/local/contents/entry.js";

export interface ListFilesOptions extends OperationOptions {
  /** How many levels to list: 1 gives one directory's entries. All by default. Totals always cover every level. */
  readonly depth?: number;
}

/**
 * Lists what the guest wrote under `path`, each directory before its entries, in the order of their names. A path that
 * is not a directory gives its own entry. Files that come from the image are not listed.
 */
export async function listFiles(
  snapshot: SnapshotRef,
  path: string = "/",
  options: ListFilesOptions = {},
): Promise<FileEntry[]> {
  const { depth = Infinity, signal } = options;
  checkPath(path);
  if (depth !== Infinity && !(Number.isInteger(depth) && depth >= 1))
    throw new InvalidArgumentError(`${depth} is not a depth`, "Give a whole number, 1 or more.");
  const { listLayer } = await import("../backend/local/contents/list.js");
  return withDiskOf("files", snapshot, (disk) => listLayer(disk, path, depth, signal));
}

/**
 * Opens a file of the snapshot, following symlinks as the guest would. It rejects if there is no such file. The disk
 * stays open until the stream is read to its end or destroyed.
 */
export async function readFile(snapshot: SnapshotRef, path: string, options: OperationOptions = {}): Promise<Readable> {
  checkPath(path);
  const { streamFile } = await import("../backend/local/contents/read.js");
  return streamFile((use) => withDiskOf("cat", snapshot, use), path, options);
}

/** The paths that were added, changed or deleted on the way from `before` to `after`. Times alone are no change. */
export async function diffSnapshots(
  before: SnapshotRef,
  after: SnapshotRef,
  options: OperationOptions = {},
): Promise<FileChange[]> {
  const { diffLayers } = await import("../backend/local/contents/diff.js");
  return withDiskOf("diff", before, (a) => withDiskOf("diff", after, (b) => diffLayers(a, b, options)));
}

function withDiskOf<Result>(
  operation: string,
  snapshot: SnapshotRef,
  use: (disk: DiskReader) => Promise<Result>,
): Promise<Result> {
  return withLocalTarget(operation, snapshot, async (home, target) => {
    const { withDisk } = await import("../backend/local/read-disk.js");
    return withDisk(home, target, use);
  });
}

function checkPath(path: string): void {
  if (typeof path !== "string" || path === "")
    throw new InvalidArgumentError("No path was given", "Name a path as the guest sees it, such as /etc/hosts.");
}
