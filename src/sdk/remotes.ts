import type { Backend, ListOptions, SnapshotRecord } from "../backend/backend.js";
import type { Pulled } from "../backend/local/pull/pull.js";
import type { RemoteUsage } from "../backend/local/remote/types.js";
import type { MsbsnapError } from "../errors.js";
import type { OperationOptions } from "../progress.js";
import type { PullOptions, PushOptions, PushResult } from "../remote/types.js";
import { SnapshotHandle } from "./handle.js";
import { checkArgument, checkOptions, type OptionKinds } from "./options.js";
import { Snapshot } from "./snapshot.js";
import { type SnapshotRef, targetOf, withBackend, withHome, withLocalTarget } from "./target.js";

export { LeaseLostError } from "../profile/cache/fleet/errors.js";
export { RemoteError } from "../remote/errors.js";

/** What became of one of several snapshots. `target` is how it was named. */
export type TransferOutcome<Result> = { readonly target: string } & (
  | { readonly result: Result; readonly error: null }
  | { readonly result: null; readonly error: MsbsnapError }
);

const PUSH_OPTIONS: OptionKinds<PushOptions> = {
  name: "text",
  force: "flag",
  image: "flag",
  resend: "flag",
  create: "flag",
};
const PULL_OPTIONS: OptionKinds<PullOptions> = {
  name: "text",
  force: "flag",
  image: "flag",
  expect: "text",
  allowUnrecorded: "flag",
  msb: "text",
  group: "text",
  setHead: "flag",
};

const pushing = (): Promise<typeof import("../backend/local/push/push.js")> => import("../backend/local/push/push.js");
const pulling = (): Promise<typeof import("../backend/local/pull/pull.js")> => import("../backend/local/pull/pull.js");

/** Sends a snapshot and its image to a folder, `s3://bucket/prefix` or `oci://host/repository`. No block is sent twice. */
export function push(snapshot: SnapshotRef, remote: string, opts: PushOptions = {}): Promise<PushResult> {
  return withLocalTarget("push", snapshot, async (home, target) => {
    checkOptions(opts, PUSH_OPTIONS);
    return (await pushing()).push(home, target, remote, opts);
  });
}

/** Pushes parents before their children. It rejects if one is not found; after that, one that fails stops no other. */
export function pushSnapshots(
  snapshots: readonly SnapshotRef[],
  remote: string,
  opts: PushOptions = {},
): Promise<Array<TransferOutcome<PushResult>>> {
  return withHome("push", async (home) => {
    checkArgument("The snapshots", snapshots, "list");
    checkOptions(opts, PUSH_OPTIONS);
    const attempts = await (await pushing()).pushEach(home, snapshots.map(targetOf), remote, opts);
    return attempts.map((attempt, index) => {
      const snapshot = snapshots[index] as SnapshotRef;
      const target = typeof snapshot === "string" ? snapshot : snapshot.reference;
      return "error" in attempt ? { target, result: null, ...attempt } : { target, error: null, ...attempt };
    });
  });
}

/** Fetches, checks and installs a snapshot, with whatever it needs to boot. */
export function pull(remote: string, nameOrDigest: string, opts: PullOptions = {}): Promise<SnapshotHandle> {
  return withBackend(async (backend) => {
    const home = await backend.home("pull");
    checkArgument("The snapshot's name", nameOrDigest, "text");
    checkOptions(opts, PULL_OPTIONS);
    return new SnapshotHandle(backend, await (await pulling()).pull(home, remote, nameOrDigest, opts), Snapshot.open);
  });
}

/** Pulls parents before their children. It rejects if one is not found; after that, one that fails stops no other. */
export function pullSnapshots(
  remote: string,
  namesOrDigests: readonly string[],
  opts: PullOptions = {},
): Promise<Array<TransferOutcome<SnapshotHandle>>> {
  return withBackend(async (backend) => {
    const home = await backend.home("pull");
    checkArgument("The snapshots' names", namesOrDigests, "list");
    for (const reference of namesOrDigests) checkArgument("A snapshot's name", reference, "text");
    checkOptions(opts, PULL_OPTIONS);
    return outcomesOf(backend, await (await pulling()).pullEach(home, remote, namesOrDigests, opts));
  });
}

/** Pulls every snapshot on a remote, with its name, its labels and its lineage. One that fails stops no other. */
export function pullAll(remote: string, opts: PullOptions = {}): Promise<Array<TransferOutcome<SnapshotHandle>>> {
  return withBackend(async (backend) => {
    const home = await backend.home("pull");
    checkOptions(opts, PULL_OPTIONS);
    return outcomesOf(backend, await (await pulling()).pullAll(home, remote, opts));
  });
}

/** The snapshots on a remote, newest first, once for each name. Damaged ones are among them. */
export function listRemote(remote: string, opts: ListOptions & OperationOptions = {}): Promise<SnapshotRecord[]> {
  return withHome("list", async (home) => {
    checkOptions(opts, { labels: "labels" });
    return (await import("../backend/local/remote/list.js")).listRemote(home, remote, opts);
  });
}

/** What is on a remote, and how much space its snapshots save by sharing blocks. */
export function remoteUsage(remote: string, opts: OperationOptions = {}): Promise<RemoteUsage> {
  return withHome("list", async (home) => {
    checkOptions(opts, {});
    return (await import("../backend/local/remote/list.js")).remoteUsage(home, remote, opts);
  });
}

function outcomesOf(backend: Backend, pulled: readonly Pulled[]): Array<TransferOutcome<SnapshotHandle>> {
  return pulled.map(({ target, ...attempt }) =>
    "error" in attempt
      ? { target, result: null, error: attempt.error }
      : { target, result: new SnapshotHandle(backend, attempt.result, Snapshot.open), error: null },
  );
}
