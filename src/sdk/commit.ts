import { owningStream } from "../archive/streams.js";
import type { ArchiveOutput } from "../archive/types.js";
import type { CommitOptions, CommitResult } from "../backend/local/commit/types.js";
import { checkArgument, checkOptions } from "./options.js";
import { type SnapshotRef, withLocalTarget } from "./target.js";

export type { CommitOptions, CommitResult };

/**
 * Writes a snapshot as an OCI image archive, which `docker load` and `msb load` take: the base image's layers, and then
 * what the guest changed as one more. The same snapshot and tag give the same bytes.
 */
export function commitImage(
  snapshot: SnapshotRef,
  out: ArchiveOutput,
  opts: CommitOptions = {},
): Promise<CommitResult> {
  return owningStream(out, () => {
    checkArgument("The archive to write", out, "output");
    checkOptions(opts, { tag: "text", force: "flag", verify: "flag" });
    return withLocalTarget("commit", snapshot, async (home, target) =>
      (await import("../backend/local/commit/commit.js")).commit(home, target, out, opts),
    );
  });
}
