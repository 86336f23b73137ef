import { owningStream } from "../archive/streams.js";
import type { ArchiveInput } from "../archive/types.js";
import type { HeadResult } from "../backend/backend.js";
import type { LoadOptions } from "../backend/local/load/types.js";
import type { OperationOptions } from "../progress.js";
import { SnapshotHandle } from "./handle.js";
import { checkArgument, checkOptions } from "./options.js";
import { LOAD_OPTIONS, Snapshot } from "./snapshot.js";
import { type SnapshotRef, targetOf, withBackend, withLocalTarget } from "./target.js";

export interface LoadArchivesOptions extends LoadOptions {
  /** The folder to install under, in place of the home's snapshots folder. */
  dest?: string;
  /** What a delta was taken against, if that is not in this home: a snapshot, or an archive's path. It is not installed. */
  base?: SnapshotRef;
}

/** Loads archives that may be deltas of each other, in any order. Gives each one's snapshot, in the order of `archives`. */
export function loadArchives(
  archives: readonly ArchiveInput[],
  opts: LoadArchivesOptions = {},
): Promise<SnapshotHandle[]> {
  const work = (): Promise<SnapshotHandle[]> =>
    withBackend(async (backend) => {
      const home = await backend.home("load");
      checkArgument("The archives", archives, "list");
      for (const archive of archives) checkArgument("The archive", archive, "input");
      checkOptions(opts, { ...LOAD_OPTIONS, dest: "text", base: "snapshot" });
      const base = opts.base === undefined ? undefined : targetOf(opts.base);
      const { loadAll } = await import("../backend/local/load/several.js");
      const records = await loadAll(home, archives, { ...opts, base });
      return records.map((record) => new SnapshotHandle(backend, record, Snapshot.open));
    });
  const streams: readonly ArchiveInput[] = Array.isArray(archives) ? archives : [];
  return streams.reduce((inner, archive) => () => owningStream(archive, inner), work)();
}

/** Reads the head of a group of msb 0.7. Given `GROUP:MEMBER`, or a snapshot, makes that member the head. */
export function snapshotHead(selector: SnapshotRef, opts: Pick<OperationOptions, "signal"> = {}): Promise<HeadResult> {
  return withLocalTarget("head", selector, async (home, target) => {
    checkOptions(opts, {});
    return (await import("../backend/local/head.js")).head(home, target, opts.signal);
  });
}
