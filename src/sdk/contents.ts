import type { Readable } from "node:stream";
import type { SnapshotRecord } from "../backend/backend.js";
import type { FileChange, FileEntry, ImageIdentity } from "../guestfs/overlay/entry.js";
import type { DiskReader } from "../disk/extents.js";
import { InvalidArgumentError } from "../errors.js";
import type { OperationOptions } from "../progress.js";
import { checkOptions } from "./options.js";
import { type SnapshotRef, withTarget } from "./target.js";

export type { FileChange, FileEntry, FileType, ImageIdentity } from "../guestfs/overlay/entry.js";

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
  checkOptions(options, { depth: "number" });
  const { depth = Infinity, signal } = options;
  checkPath(path);
  if (depth !== Infinity && !(Number.isInteger(depth) && depth >= 1))
    throw new InvalidArgumentError(`${depth} is not a depth`, "Give a whole number, 1 or more.");
  const { listTree } = await import("../guestfs/overlay/list.js");
  return withDiskOf("files", snapshot, (disk) => listTree(disk, path, depth, signal));
}

/**
 * Opens a file of the snapshot, following symlinks as the guest would. It rejects if there is no such file. The disk
 * stays open until the stream is read to its end or destroyed.
 */
export async function readFile(snapshot: SnapshotRef, path: string, options: OperationOptions = {}): Promise<Readable> {
  checkOptions(options, {});
  checkPath(path);
  const { streamFile } = await import("../guestfs/overlay/read.js");
  return streamFile((use) => withDiskOf("cat", snapshot, use), path, options);
}

/**
 * The paths that were added, changed or deleted on the way from `before` to `after`. Times alone are no change.
 * If their images differ, the first change is of `/`, and has `images`.
 */
export async function diffSnapshots(
  before: SnapshotRef,
  after: SnapshotRef,
  options: OperationOptions = {},
): Promise<FileChange[]> {
  checkOptions(options, {});
  const { diffTrees } = await import("../guestfs/overlay/diff.js");
  return withDiskOf("diff", before, (a, first) =>
    withDiskOf("diff", after, (b, second) => {
      const images = { before: imageOf(first), after: imageOf(second) };
      return diffTrees(a, b, options, images.before.digest === images.after.digest ? undefined : images);
    }),
  );
}

function imageOf({ imageRef, imageManifestDigest }: SnapshotRecord): ImageIdentity {
  return { ref: imageRef, digest: imageManifestDigest };
}

function withDiskOf<Result>(
  operation: string,
  snapshot: SnapshotRef,
  use: (disk: DiskReader, record: SnapshotRecord) => Promise<Result>,
): Promise<Result> {
  return withTarget(snapshot, async (backend, target) => {
    const home = await backend.home(operation);
    const { withDisk } = await import("../store/open.js");
    const record = await backend.open(target);
    return withDisk(home, record, (disk) => use(disk, record));
  });
}

function checkPath(path: string): void {
  if (typeof path !== "string" || path === "")
    throw new InvalidArgumentError("No path was given", "Name a path as the guest sees it, such as /etc/hosts.");
}
