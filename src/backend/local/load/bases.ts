// Finds, in this home, what a delta archive leaves out.
import { statSync } from "node:fs";
import type { ArchivedSnapshot } from "../../../archive/contents.js";
import { damagedArchive } from "../../../archive/damage.js";
import { sideBySide } from "../../../archive/delta/base.js";
import type { DeltaHeader } from "../../../archive/delta/header.js";
import { AlteredBaseError } from "../../../archive/proof.js";
import type { ArchiveInput } from "../../../archive/types.js";
import type { StoredSnapshot } from "../../../artifact/directory.js";
import type { Disk } from "../../../disk/disk.js";
import { flatten, type OpenLayer } from "../../../disk/layers.js";
import type { Sources } from "../../../disk/source-file.js";
import { SnapshotNotFoundError } from "../../../errors.js";
import { Catalog } from "../../../index/catalog.js";
import { Lookup } from "../../../index/lookup.js";
import { loadCatalog } from "../../../index/refresh.js";
import type { Home } from "../../../msb/home.js";
import type { OperationOptions } from "../../../progress.js";
import { openSoundCopy, tryCopies } from "../../../store/copies.js";
import { checkLayers, flatDisk, openSnapshot } from "../../../store/open.js";

const HINT = "Load the base first, or ask for a whole archive.";

export class MissingBaseError extends SnapshotNotFoundError {}

export interface BaseOptions extends OperationOptions {
  /** Snapshots to look in besides the home's. */
  readonly bases?: readonly StoredSnapshot[];
}

export interface OmittedLayers {
  readonly disk: Disk;
  readonly layers: readonly OpenLayer[];
  /** Whose descriptor recorded the hashes that they passed. Null if some had none. */
  readonly provenBy: "delta" | "base" | null;
}

/** For a delta of ours. The rebuilt disk is checked by hash, which covers all that it takes from the base. */
export type OpenBase = (delta: DeltaHeader, sources: Sources) => Promise<Disk>;

/** Runs `read`. Only a failed rebuild shows that a copy with no hash is rotten, so a file is then read again over another. */
export async function withDeltaBase<Result>(
  home: Home,
  archive: ArchiveInput,
  options: BaseOptions,
  read: (openBase: OpenBase) => Promise<Result>,
): Promise<Result> {
  let untried: StoredSnapshot[] | undefined;
  const openBase: OpenBase = async (delta, sources) => {
    untried ??= await copiesOfBase(home, delta, options);
    const opened = await openSoundCopy(home, untried, sources, options);
    untried = untried.filter(({ path }) => path !== opened.path);
    return sideBySide([await flatDisk(opened, options.signal), ...opened.volumeFiles]);
  };
  for (;;) {
    try {
      return await read(openBase);
    } catch (error) {
      const hasAnother = error instanceof AlteredBaseError && untried?.some((copy) => !copy.fault);
      if (!hasAnother || typeof archive !== "string" || !statSync(archive).isFile()) throw error;
    }
  }
}

async function copiesOfBase(home: Home, delta: DeltaHeader, { bases = [] }: BaseOptions): Promise<StoredSnapshot[]> {
  const identities = [delta.base, delta.base_origin ?? delta.base];
  const copiesIn = ({ all }: Catalog): StoredSnapshot[] => {
    const catalog = new Catalog([...bases, ...all]);
    return identities.flatMap((digest) => catalog.withIdentity(digest));
  };
  const copies = copiesIn(await new Lookup(home).find({ identities }, (found) => copiesIn(found).length > 0));
  if (copies.length > 0) return copies;
  throw new MissingBaseError(`The archive is a delta, and its base ${delta.base} is not here`, HINT);
}

/**
 * For a delta of msb 0.7, which leaves out its oldest layers: the disk that those make. Null if none is left out.
 * With `asFiles`, a base that has been flattened into one disk will not do.
 */
export async function openOmittedLayers(
  home: Home,
  snapshot: ArchivedSnapshot,
  sources: Sources,
  options: BaseOptions,
  asFiles = false,
): Promise<OmittedLayers | null> {
  const count = snapshot.files.findLastIndex(({ member }) => !member) + 1;
  const newest = snapshot.descriptor.layers[count - 1];
  if (!newest) return null;
  if (snapshot.files.slice(0, count).some(({ member }) => member))
    throw damagedArchive("it leaves out a layer above one that it holds");

  const copies = [...(options.bases ?? []), ...(await loadCatalog(home, "read")).all].filter(
    ({ descriptor, facts }) =>
      (facts.origin?.layer === newest.id && (!asFiles || newest.format === "raw")) ||
      descriptor?.layers[count - 1]?.id === newest.id,
  );
  if (copies.length === 0)
    throw new MissingBaseError(`The archive is a delta, and no snapshot here has its base, ${newest.id}`, HINT);
  // msb rewrites qcow2 headers on each capture, so only a raw layer keeps the hash that the delta records.
  const fromDelta = newest.format === "raw" ? newest.integrity : null;
  return tryCopies(copies, async (copy) => {
    const opened = await openSnapshot(home, copy, sources, options.signal);
    const layers = opened.layers.slice(0, count);
    const recorded = opened.descriptor.layers
      .slice(0, count)
      .map((layer) => ({ ...layer, integrity: fromDelta ?? layer.integrity }));
    await checkLayers(
      { ...opened, layers, volumeFiles: [], descriptor: { ...opened.descriptor, layers: recorded } },
      options,
    );
    const disk = await flatten(layers, options.signal);
    // A kept root shows only that the base is as it arrived, which may have been unchecked.
    if (!recorded.every((layer) => layer.integrity)) return { disk, layers, provenBy: null };
    return { disk, layers, provenBy: fromDelta ? "delta" : "base" };
  });
}
