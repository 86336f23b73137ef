// Finds, in this home, what a delta archive leaves out.
import type { ArchivedSnapshot } from "../../archive/contents.js";
import type { DeltaHeader } from "../../archive/delta.js";
import type { Disk } from "../../disk/disk.js";
import { flatten } from "../../disk/layers.js";
import type { Sources } from "../../disk/source-file.js";
import { damagedArchive } from "../../archive/damage.js";
import { SnapshotNotFoundError } from "../../errors.js";
import { loadCatalog } from "../../index/refresh.js";
import type { Home } from "../../msb/home.js";
import type { OperationOptions } from "../../progress.js";
import { checkLayers, flatDisk, openSnapshot } from "./read-disk.js";
import { recordOf } from "../record.js";

const HINT = "Load the base first, or ask for a whole archive.";

/** For a delta of ours. The rebuilt disk is checked by hash, which covers all that it takes from the base. */
export async function openDeltaBase(
  home: Home,
  delta: DeltaHeader,
  sources: Sources,
  signal?: AbortSignal,
): Promise<Disk> {
  const catalog = await loadCatalog(home, "read");
  const copies = [delta.base, delta.base_origin ?? delta.base].flatMap((digest) => catalog.withIdentity(digest));
  const found = copies.find((copy) => !copy.fault) ?? copies[0];
  if (!found) throw new SnapshotNotFoundError(`The archive is a delta, and its base ${delta.base} is not here`, HINT);
  return flatDisk(await openSnapshot(home, recordOf(found), sources, signal), signal);
}

/** For a delta of msb 0.7, which leaves out its oldest layers: the checked disk that those make. Null if none is left out. */
export async function openOmittedLayers(
  home: Home,
  snapshot: ArchivedSnapshot,
  sources: Sources,
  options: OperationOptions,
): Promise<Disk | null> {
  const count = snapshot.layers.findLastIndex(({ member }) => !member) + 1;
  const newest = snapshot.layers[count - 1]?.layer;
  if (!newest) return null;
  if (snapshot.layers.slice(0, count).some(({ member }) => member))
    throw damagedArchive("it leaves out a layer above one that it holds");

  const { all } = await loadCatalog(home, "read");
  const found = all.find(
    ({ manifest, origin, fault }) =>
      !fault && (origin?.layer === newest.id || manifest?.layers[count - 1]?.id === newest.id),
  );
  if (!found)
    throw new SnapshotNotFoundError(`The archive is a delta, and no snapshot here has its base, ${newest.id}`, HINT);
  const opened = await openSnapshot(home, recordOf(found), sources, options.signal);
  const layers = opened.layers.slice(0, count);
  // msb rewrites qcow2 headers on each capture, so only a raw layer keeps the hash that the delta records.
  const own = opened.manifest.layers.map((layer) =>
    newest.format === "raw" ? { ...layer, integrity: newest.integrity ?? layer.integrity } : layer,
  );
  await checkLayers({ ...opened, layers, manifest: { ...opened.manifest, layers: own } }, options);
  return flatten(layers, options.signal);
}
