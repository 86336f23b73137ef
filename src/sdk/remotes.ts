import type { PullOptions, PushOptions, PushResult } from "../remote/types.js";
import { SnapshotHandle } from "./handle.js";
import { checkArgument, checkOptions } from "./options.js";
import { Snapshot } from "./snapshot.js";
import { type SnapshotRef, withBackend, withLocalTarget } from "./target.js";

export { LeaseLostError } from "../profile/cache/fleet/errors.js";
export { RemoteError } from "../remote/errors.js";
export type * from "../remote/types.js";

/** Sends a snapshot and its image to a folder or to `s3://bucket/prefix`. What the remote has is not sent again. */
export function push(snapshot: SnapshotRef, remote: string, opts: PushOptions = {}): Promise<PushResult> {
  return withLocalTarget("push", snapshot, async (home, target) => {
    checkOptions(opts, { name: "text", force: "flag", image: "flag", resend: "flag", create: "flag" });
    return (await import("../backend/local/push/push.js")).push(home, target, remote, opts);
  });
}

/** Fetches, checks and installs a snapshot, with whatever it needs to boot. */
export function pull(remote: string, nameOrDigest: string, opts: PullOptions = {}): Promise<SnapshotHandle> {
  return withBackend(async (backend) => {
    const home = await backend.home("pull");
    checkArgument("The snapshot's name", nameOrDigest, "text");
    checkOptions(opts, { name: "text", force: "flag", image: "flag", expect: "text", allowUnrecorded: "flag" });
    const record = await (await import("../backend/local/pull/pull.js")).pull(home, remote, nameOrDigest, opts);
    return new SnapshotHandle(backend, record, Snapshot.open);
  });
}
