import type { SnapshotRecord, Target } from "../backend/backend.js";
import type { Home } from "../msb/home.js";
import type { OperationOptions } from "../progress.js";
import { SnapshotHandle } from "./handle.js";
import { checkArgument, checkOptions } from "./options.js";
import { Snapshot } from "./snapshot.js";
import { type SnapshotRef, withTarget } from "./target.js";

type Options = Pick<OperationOptions, "signal">;

/** Protects a snapshot: prune spares it, and nothing of msbsnap's removes or replaces it, even with `force`. */
export function pinSnapshot(snapshot: SnapshotRef, opts: Options = {}): Promise<SnapshotHandle> {
  return setPinned(snapshot, true, opts);
}

export function unpinSnapshot(snapshot: SnapshotRef, opts: Options = {}): Promise<SnapshotHandle> {
  return setPinned(snapshot, false, opts);
}

/** Keeps the digest, the children and the pin. Objects that stood for it under its old name no longer find it. */
export async function renameSnapshot(snapshot: SnapshotRef, name: string, opts: Options = {}): Promise<SnapshotHandle> {
  checkArgument("The new name", name, "text");
  return change("rename", snapshot, opts, async (home, target) =>
    (await import("../backend/local/rename.js")).rename(home, target, name, opts.signal),
  );
}

function setPinned(snapshot: SnapshotRef, pinned: boolean, opts: Options): Promise<SnapshotHandle> {
  return change(pinned ? "pin" : "unpin", snapshot, opts, async (home, target) =>
    (await import("../backend/local/pin.js")).setPinned(home, target, pinned, opts.signal),
  );
}

function change(
  operation: string,
  snapshot: SnapshotRef,
  opts: Options,
  work: (home: Home, target: Target) => Promise<SnapshotRecord>,
): Promise<SnapshotHandle> {
  return withTarget(snapshot, async (backend, target) => {
    checkOptions(opts, {});
    return new SnapshotHandle(backend, await work(await backend.home(operation), target), Snapshot.open);
  });
}
