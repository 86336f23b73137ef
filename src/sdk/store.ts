// What the CLI needs beyond the `Snapshot` class. All of it is local-only.
import { owningStream } from "../archive/streams.js";
import type { ListOptions, SnapshotRecord, Target } from "../backend/backend.js";
import type { ArchiveInput } from "../archive/types.js";
import type { CheckOptions, CheckReport } from "../backend/local/verify/types.js";
import type { TreeNode } from "../backend/backend.js";
import { operations } from "../backend/local/operations.js";
import type { PruneDecision, PruneOptions } from "../backend/local/prune/types.js";
import { threading } from "../pool/threading.js";
import { explained, MsbsnapError } from "../errors.js";
import type { Home } from "../msb/home.js";
import type { OnRemote } from "../remote/types.js";
import { checkArgument, checkOptions, type OptionKinds } from "./options.js";
import { type SnapshotRef, withHome, withLocalTarget, withTarget } from "./target.js";

/** A snapshot, the path of an archive, or an archive as a stream. */
export type Subject = SnapshotRef | AsyncIterable<Uint8Array>;

export type StoreCheck =
  | { readonly snapshot: SnapshotRecord; readonly report: CheckReport }
  | { readonly snapshot: SnapshotRecord; readonly error: MsbsnapError };

const CHECK_OPTIONS: OptionKinds<CheckOptions & OnRemote> = {
  expect: "text",
  maxWindowLog: "number",
  strict: "flag",
  remote: "text",
};
const PRUNE_OPTIONS: OptionKinds<PruneOptions & OnRemote> = {
  remote: "text",
  keepLast: "number",
  keepWithinMs: "number",
  maxBytes: "number",
  superseded: "flag",
  labels: "labels",
  dryRun: "flag",
  force: "flag",
  onRemoved: "function",
  onNote: "function",
};

/** Checks a snapshot or an archive, writing nothing. Rejects with `SnapshotIntegrityError` for damage. */
export function checkSnapshot(subject: Subject, opts: CheckOptions & OnRemote = {}): Promise<CheckReport> {
  return owningStream(subject, () => {
    checkOptions(opts, CHECK_OPTIONS);
    const { remote } = opts;
    if (remote !== undefined) {
      return withHome("verify", async (home) =>
        (await import("../backend/local/remote/verify.js")).checkOnRemote(home, remote, referenceOf(subject), opts),
      );
    }
    return withSubject("verify", subject, async (home, target) =>
      (await operations.verify()).check(home, target, opts),
    );
  });
}

/** Checks every snapshot in the home, one after another, writing nothing. Damage is a result here, not a rejection. */
export async function* checkStore(opts: CheckOptions & OnRemote = {}): AsyncGenerator<StoreCheck> {
  checkOptions(opts, CHECK_OPTIONS);
  if (opts.remote !== undefined) {
    const { checkRemote } = await import("../backend/local/remote/verify.js");
    return yield* checkRemote(await withHome("verify", async (home) => home), opts.remote, opts);
  }
  const checks = await withHome("verify", async (home) => (await operations.verify()).storeChecks(home, opts));
  for (const { snapshot, check } of checks) {
    try {
      yield { snapshot, report: await check() };
    } catch (thrown) {
      const error = explained(thrown);
      if (!(error instanceof MsbsnapError)) throw error;
      // One that was removed since the listing is no longer part of the store.
      if (error.code !== "snapshot_not_found") yield { snapshot, error };
    }
  }
}

/** Describes a snapshot, even a damaged one, or the snapshot in an archive. */
export function inspectSnapshot(subject: Subject, opts: CheckOptions & OnRemote = {}): Promise<SnapshotRecord> {
  const locally = (): Promise<SnapshotRecord> =>
    withSubject("inspect", subject, async (home, target) => (await operations.verify()).inspect(home, target, opts));
  return owningStream(subject, () => {
    checkOptions(opts, CHECK_OPTIONS);
    const { remote } = opts;
    if (remote !== undefined) {
      return withHome("inspect", async (home) =>
        (await import("../backend/local/remote/list.js")).inspectRemote(home, remote, referenceOf(subject), opts),
      );
    }
    if (isStream(subject)) return locally();
    return withTarget(subject, (backend, target) => (backend.kind === "local" ? locally() : backend.open(target)));
  });
}

/** `Snapshot.listDir` as plain data, with damaged snapshots too. */
export function inspectFolder(dir: string, opts: ListOptions = {}): Promise<SnapshotRecord[]> {
  return withHome("listDir", async () => {
    checkArgument("The folder", dir, "text");
    checkOptions(opts, { labels: "labels" });
    return (await operations.list()).listFolder(dir, opts);
  });
}

/** Every chain, or the one that `snapshot` is in. Each node comes right after its parent or an elder sibling's line. */
export function snapshotTree(snapshot?: SnapshotRef): Promise<TreeNode[]> {
  const draw = async (home: Home, target?: Target): Promise<TreeNode[]> =>
    (await import("../backend/local/tree.js")).tree(home, target);
  return snapshot === undefined ? withHome("tree", draw) : withLocalTarget("tree", snapshot, draw);
}

/** Removes the snapshots that no rule keeps, and gives the reason for each one's fate. */
export function pruneSnapshots(opts: PruneOptions & OnRemote): Promise<PruneDecision[]> {
  return withHome("prune", async (home) => {
    checkOptions(opts, PRUNE_OPTIONS);
    const [{ prune }, { profileRetention }] = await Promise.all([
      import("../backend/local/prune/prune.js"),
      import("../profile/cache/retention.js"),
    ]);
    const retention: Parameters<typeof prune>[2] = (snapshots) => profileRetention(home, snapshots);
    if (opts.remote === undefined) return prune(home, opts, retention);
    return (await import("../backend/local/remote/prune.js")).pruneRemote(home, opts.remote, opts, retention);
  });
}

/** For a short-lived program with nothing else to do: lets its own thread share the work, which saves starting one. */
export function shareCallingThread(): void {
  threading.useCallingThread = true;
}

function withSubject<Result>(
  operation: string,
  subject: Subject,
  work: (home: Home, subject: Target | ArchiveInput) => Promise<Result>,
): Promise<Result> {
  return isStream(subject)
    ? withHome(operation, (home) => work(home, subject))
    : withLocalTarget(operation, subject, work);
}

function referenceOf(subject: Subject): string {
  checkArgument("The snapshot's name on the remote", subject, "text");
  return subject as string;
}

function isStream(subject: Subject): subject is AsyncIterable<Uint8Array> {
  return typeof subject === "object" && subject !== null && Symbol.asyncIterator in subject;
}
