import { conditionOf, type StoredSnapshot } from "../artifact/directory.js";
import type { Catalog } from "../index/catalog.js";
import type { SnapshotRecord } from "./backend.js";

type Recorded = Pick<StoredSnapshot, "path" | "name" | "descriptor" | "fault"> &
  Partial<Pick<StoredSnapshot, "facts" | "group">> & { readonly allocatedBytes: number | null };

/** With a catalog, a parent that a 0.7 descriptor names by id is given by its digest. */
export function recordOf(
  { path, name, descriptor, allocatedBytes, fault, facts, group }: Recorded,
  catalog?: Catalog,
): SnapshotRecord {
  const top = descriptor?.layers.at(-1);
  const parent = descriptor?.parent ?? null;
  return {
    name,
    group: group?.name ?? null,
    head: group?.isHead ?? false,
    digest: descriptor?.digest ?? "",
    reference: path,
    referenceKind: "path",
    generation: descriptor?.generation ?? "0.6",
    scope: descriptor?.scope ?? "disk",
    stateKind: descriptor && !top ? "checkpoint" : "file",
    checkpoint: descriptor?.checkpoint,
    format: top?.format ?? "raw",
    fstype: descriptor?.fstype ?? "",
    sizeBytes: descriptor?.diskSize ?? null,
    allocatedBytes,
    imageRef: descriptor?.image.ref ?? "",
    imageManifestDigest: descriptor?.image.manifestDigest ?? "",
    parent: parent?.startsWith("snap_") ? (catalog?.withIdentity(parent)[0]?.descriptor?.digest ?? parent) : parent,
    createdAt: descriptor?.createdAt ?? "1970-01-01T00:00:00Z",
    // A copy, since descriptors are remembered and a record may reach the caller.
    labels: descriptor?.labels.map(([key, value]) => [key, value]) ?? [],
    sourceSandbox: descriptor?.sourceSandbox ?? null,
    integrity: top?.integrity ? { algorithm: top.integrity.algorithm, digest: top.integrity.digest } : null,
    pinned: facts?.pinned ?? false,
    condition: conditionOf(fault),
    damage: fault?.message ?? null,
  };
}

/** With what only the other snapshots can tell of its space. */
export function listedRecordOf(snapshot: StoredSnapshot, catalog: Catalog): SnapshotRecord {
  const { sharedBytes, countedElsewhere } = catalog.spaceOf(snapshot);
  return Object.assign(recordOf(snapshot, catalog), {
    sharedBytes,
    countedBytes: snapshot.allocatedBytes - countedElsewhere,
  });
}

export function newestFirst(a: SnapshotRecord, b: SnapshotRecord): number {
  // Without the Z, a time with a longer fraction sorts after one that it begins with.
  const [first, second] = [a.createdAt.slice(0, -1), b.createdAt.slice(0, -1)];
  if (first !== second) return first < second ? 1 : -1;
  return a.reference < b.reference ? -1 : 1;
}
