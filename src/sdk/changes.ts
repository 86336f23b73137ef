import type { FileChange, ImageIdentity, TextPatch } from "../guestfs/entry.js";
import type { Guest } from "../guestfs/overlay/guest.js";
import type { OperationOptions } from "../progress.js";
import type { OpenSnapshot } from "../store/open.js";
import { checkPath, itemsOf, withGuestOf } from "./guests.js";
import { checkOptions } from "./options.js";
import type { SnapshotRef } from "./target.js";

export type { FileChange, Hunk, ImageIdentity, TextPatch } from "../guestfs/entry.js";

export interface DiffOptions extends OperationOptions {
  /** Compares only this path and what lies under it. */
  readonly path?: string;
  /** Gives each change of a regular file its `patch`. */
  readonly patch?: boolean;
  /** Told if an image cannot be read. Only what the guests wrote is then compared, and an edit of an image's file is `added`. */
  readonly onNote?: (note: string) => void;
}

/**
 * The paths that were added, changed or deleted on the way from `before` to `after`. Times alone are no change.
 * If their images differ, the first change is of `/`, and has `images`.
 */
export async function diffSnapshots(
  before: SnapshotRef,
  after: SnapshotRef,
  options: DiffOptions = {},
): Promise<FileChange[]> {
  const changes: FileChange[] = [];
  for await (const change of walkChanges(before, after, options)) changes.push(change);
  return changes;
}

/** The changes of `diffSnapshots`, one at a time and without holding them all. */
export function walkChanges(
  before: SnapshotRef,
  after: SnapshotRef,
  options: DiffOptions = {},
): AsyncGenerator<FileChange> {
  checkOptions(options, { path: "text", patch: "flag", onNote: "function" });
  return itemsOf(async (send) => {
    const { diffTrees } = await import("../guestfs/diff.js");
    await withBoth(before, after, options.signal, (a, b, images) => send(diffTrees(a, b, { ...options, images })));
  }, options.signal);
}

/** How the text of one file differs. Where a snapshot has no such file, it counts as empty. */
export async function diffFile(
  before: SnapshotRef,
  after: SnapshotRef,
  path: string,
  options: OperationOptions = {},
): Promise<TextPatch> {
  checkOptions(options, {});
  checkPath(path);
  const { patchAt } = await import("../guestfs/patch.js");
  return withBoth(before, after, options.signal, (a, b) => patchAt(a, b, path));
}

/** `images` is given only when they differ. */
function withBoth<Result>(
  before: SnapshotRef,
  after: SnapshotRef,
  signal: AbortSignal | undefined,
  use: (a: Guest, b: Guest, images?: { before: ImageIdentity; after: ImageIdentity }) => Promise<Result>,
): Promise<Result> {
  const shared = new Map();
  const withOne = (
    snapshot: SnapshotRef,
    next: (guest: Guest, image: ImageIdentity) => Promise<Result>,
  ): Promise<Result> => withGuestOf("diff", snapshot, signal, (guest, opened) => next(guest, imageOf(opened)), shared);
  return withOne(before, (a, from) =>
    withOne(after, (b, to) => use(a, b, from.digest === to.digest ? undefined : { before: from, after: to })),
  );
}

function imageOf({ descriptor: { image } }: OpenSnapshot): ImageIdentity {
  return { ref: image.ref, digest: image.manifestDigest };
}
