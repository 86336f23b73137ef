// Loads archives that may need each other, in whatever order they are named.
import { statSync } from "node:fs";
import type { ArchiveInput } from "../../../archive/types.js";
import type { StoredSnapshot } from "../../../artifact/directory.js";
import { FileNotFoundError, InvalidArgumentError } from "../../../errors.js";
import { absolutePath, type Home, scratchHome } from "../../../msb/home.js";
import { withStaging } from "../../../os/staging.js";
import { resolve, resolveSound, type Target } from "../../../store/resolve.js";
import type { SnapshotRecord } from "../../backend.js";
import { get } from "../get.js";
import { head } from "../head.js";
import { MissingBaseError } from "./bases.js";
import { load, type LoadRequest } from "./load.js";
import type { LoadOptions } from "./types.js";

export interface LoadAllRequest extends LoadOptions {
  readonly dest?: string;
  readonly base?: Target;
}

/** Each archive is installed whole or not at all. Those before one that fails stay. */
export async function loadAll(
  home: Home,
  archives: readonly ArchiveInput[],
  { dest, base, ...options }: LoadAllRequest,
): Promise<SnapshotRecord[]> {
  checkSeveral(archives, options);
  const run = async (bases: readonly StoredSnapshot[]): Promise<SnapshotRecord[]> => {
    if (archives.length === 1) return [await load(home, archives[0] as ArchiveInput, dest, { ...options, bases })];
    const loaded = await inWorkingOrder(home, archives, dest, { ...options, bases, setHead: false });
    if (options.setHead) await head(home, onlyTip(loaded), options.signal);
    // A later archive may have moved a head.
    return Promise.all(loaded.map(async (record) => ({ ...(await get(home, record)), notes: record.notes })));
  };
  if (base === undefined) return run([]);
  if (typeof base !== "string" || !statSync(absolutePath(base), { throwIfNoEntry: false })?.isFile())
    return run([await resolveSound(home, base)]);

  // A base that is an archive is unpacked for the while, and not installed.
  return withStaging(dest === undefined ? home.snapshots : absolutePath(dest), async (staging) => {
    const scratch = scratchHome(staging.newPath());
    const { signal, onProgress, maxWindowLog } = options;
    return run([await resolve(scratch, await load(scratch, base, undefined, { signal, onProgress, maxWindowLog }))]);
  });
}

function checkSeveral(archives: readonly ArchiveInput[], { name, expect }: LoadOptions): void {
  if (archives.length === 0) throw new InvalidArgumentError("No archive was named", "Name at least one.");
  if (archives.length === 1) return;
  if (name !== undefined || expect !== undefined) {
    throw new InvalidArgumentError(
      "A name or an expected digest fits only one archive",
      "Load each on its own, or leave --name and --expect out.",
    );
  }
  for (const archive of archives) {
    if (typeof archive === "string" && !statSync(absolutePath(archive), { throwIfNoEntry: false }))
      throw new FileNotFoundError(`${absolutePath(archive)} does not exist`, "Name an archive.");
  }
}

/** A delta whose base is missing is tried again once another archive has loaded. */
async function inWorkingOrder(
  home: Home,
  archives: readonly ArchiveInput[],
  dest: string | undefined,
  request: LoadRequest,
): Promise<SnapshotRecord[]> {
  const loaded: SnapshotRecord[] = [];
  for (let waiting = [...archives.entries()]; waiting.length > 0;) {
    const deferred: Array<{ entry: (typeof waiting)[number]; error: Error }> = [];
    for (const [index, archive] of waiting) {
      try {
        loaded[index] = await load(home, archive, dest, request);
      } catch (error) {
        if (!(
          error instanceof MissingBaseError &&
          typeof archive === "string" &&
          statSync(absolutePath(archive)).isFile()
        ))
          throw error;
        deferred.push({ entry: [index, archive], error });
      }
    }
    if (deferred.length === waiting.length) throw deferred[0]?.error;
    waiting = deferred.map(({ entry }) => entry);
  }
  return loaded;
}

function onlyTip(loaded: readonly SnapshotRecord[]): SnapshotRecord {
  const parents = new Set(loaded.map(({ parent }) => parent));
  const tips = loaded.filter(
    ({ digest, reference }) => !parents.has(digest) && !parents.has(reference.split("/").at(-1) ?? ""),
  );
  if (new Set(tips.map(({ digest }) => digest)).size === 1) return tips[0] as SnapshotRecord;
  throw new InvalidArgumentError(
    "The archives were loaded, but none of them descends from all the others",
    "Choose the head with `msbsnap head GROUP:MEMBER`.",
  );
}
