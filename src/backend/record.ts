import { shortDigest } from "../artifact/digest.js";
import { conditionOf, type Summary } from "../artifact/directory.js";
import type { Catalog } from "../index/catalog.js";
import type { SnapshotRecord } from "./backend.js";

type Described = Pick<Summary, "path" | "name" | "manifest" | "fault"> &
  Partial<Pick<Summary, "facts">> & { readonly allocatedBytes: number | null };

/** With a catalog, a parent that a 0.7 descriptor names by id is given by its digest. */
export function recordOf(
  { path, name, manifest, allocatedBytes, fault, facts }: Described,
  catalog?: Catalog,
): SnapshotRecord {
  const top = manifest?.layers.at(-1);
  const parent = manifest?.parent ?? null;
  return {
    name,
    digest: manifest?.digest ?? "",
    reference: path,
    referenceKind: "path",
    generation: manifest?.generation ?? "0.6",
    scope: manifest?.scope ?? "disk",
    stateKind: manifest && !top ? "checkpoint" : "file",
    checkpoint: manifest?.checkpoint,
    format: top?.format ?? "raw",
    fstype: manifest?.fstype ?? "",
    sizeBytes: manifest?.diskSize ?? null,
    allocatedBytes,
    imageRef: manifest?.image.ref ?? "",
    imageManifestDigest: manifest?.image.manifestDigest ?? "",
    parent: parent?.startsWith("snap_") ? (catalog?.withIdentity(parent)[0]?.manifest?.digest ?? parent) : parent,
    createdAt: manifest?.createdAt ?? "1970-01-01T00:00:00Z",
    // A copy, since manifests are remembered and a record may reach the caller.
    labels: manifest?.labels.map(([key, value]) => [key, value]) ?? [],
    sourceSandbox: manifest?.sourceSandbox ?? null,
    integrity: top?.integrity ? { algorithm: top.integrity.algorithm, digest: top.integrity.digest } : null,
    pinned: facts?.pinned ?? false,
    condition: conditionOf(fault),
    damage: fault?.message ?? null,
  };
}

/** How messages name a snapshot. */
export function titleOf({ name, manifest, path }: Pick<Summary, "name" | "manifest" | "path">): string {
  return name ?? (manifest ? shortDigest(manifest.digest) : path);
}

export function newestFirst(a: SnapshotRecord, b: SnapshotRecord): number {
  // Without the Z, a time with a longer fraction sorts after one that it begins with.
  const [first, second] = [a.createdAt.slice(0, -1), b.createdAt.slice(0, -1)];
  if (first !== second) return first < second ? 1 : -1;
  return a.reference < b.reference ? -1 : 1;
}
