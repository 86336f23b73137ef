// What a home has that spares a pull some of its download.
import { join } from "node:path";
import { type Descriptor, filesOf } from "../../../artifact/descriptor.js";
import type { StoredSnapshot } from "../../../artifact/directory.js";
import { knownHash } from "../../../artifact/facts.js";
import { rootOfFile } from "../../../artifact/integrity.js";
import { hasCode } from "../../../errors.js";
import type { Catalog } from "../../../index/catalog.js";
import type { OperationOptions } from "../../../progress.js";
import type { LocalFile } from "../../../remote/fetcher.js";

const MOST_SEEDS = 8;

export function pathsOf({ path, descriptor }: StoredSnapshot): string[] {
  return descriptor ? filesOf(descriptor).map(({ file }) => join(path, file)) : [];
}

/** A digest names a descriptor, and says nothing of whether the files beside it are still whole. */
export async function hasRoots(
  copy: StoredSnapshot,
  roots: readonly string[],
  options: OperationOptions,
): Promise<boolean> {
  const paths = pathsOf(copy);
  if (copy.fault || paths.length !== roots.length) return false;
  for (const [index, path] of paths.entries()) {
    const root = await rootOfFile(path, "comparing", options).catch((error: unknown) =>
      hasCode(error, "ENOENT", "EIO") ? null : Promise.reject(error),
    );
    if (root !== roots[index]) return false;
  }
  return true;
}

/** The files of the snapshots most like this one: a copy, its kin, then those with its labels or its image, nearest in time first. */
export function seedsFor(descriptor: Descriptor, catalog: Catalog): LocalFile[] {
  const identities = [descriptor.digest, descriptor.id];
  const kin = new Set([
    ...catalog.withIdentity(descriptor.parent ?? ""),
    ...catalog.all.filter((each) => identities.includes(each.descriptor?.parent ?? "")),
  ]);
  const copies = new Set(catalog.withIdentity(descriptor.digest));
  const labels = new Map(descriptor.labels);
  const ranked = catalog.all.flatMap((snapshot) => {
    const other = snapshot.descriptor;
    if (!other) return [];
    const shared = other.labels.filter(([key, value]) => labels.get(key) === value).length;
    const likeness = [
      copies.has(snapshot),
      kin.has(snapshot),
      other.image.ref === descriptor.image.ref,
      shared,
      -Math.abs(Date.parse(other.createdAt) - Date.parse(descriptor.createdAt)),
    ].map(Number);
    return { snapshot, other, likeness };
  });
  ranked.sort((a, b) => a.likeness.map((value, index) => (b.likeness[index] as number) - value).find(Boolean) ?? 0);
  return ranked.slice(0, MOST_SEEDS).flatMap(({ snapshot, other }) =>
    filesOf(other).map((file) => ({
      path: join(snapshot.path, file.file),
      hash: knownHash(snapshot, file)?.digest ?? null,
      snapshot: snapshot.facts.origin?.digest ?? other.digest,
    })),
  );
}
