import { owningStream } from "../archive/streams.js";
import type { ArchiveOutput } from "../archive/types.js";
import type { SaveOptions, SaveResult } from "../backend/local/save/types.js";
import { operations } from "../backend/local/operations.js";
import { checkArgument, checkOptions, type OptionKinds } from "./options.js";
import { type SnapshotRef, targetOf, withLocalTarget } from "./target.js";

export interface SaveOpts extends SaveOptions {
  /** Write a delta: only the blocks that differ from this snapshot. Only msbsnap loads one. */
  since?: SnapshotRef;
}

const SAVE_OPTIONS: OptionKinds<SaveOpts> = {
  withParents: "flag",
  withImage: "flag",
  plainTar: "flag",
  msb: "text",
  lastLayers: "number",
  level: "number",
  since: "snapshot",
  verify: "flag",
};

/** `Snapshot.save`, with a report of what was written. */
export function saveArchive(snapshot: SnapshotRef, out: ArchiveOutput, opts: SaveOpts = {}): Promise<SaveResult> {
  return owningStream(out, () => {
    checkArgument("The archive to write", out, "output");
    checkOptions(opts, SAVE_OPTIONS);
    const since = opts.since === undefined ? undefined : targetOf(opts.since);
    return withLocalTarget("save", snapshot, async (home, target) =>
      (await operations.save()).save(home, target, out, { ...opts, since }),
    );
  });
}
