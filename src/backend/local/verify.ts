// Nothing here writes: not the index, not a lock, not a temporary file.
import { existsSync, statSync } from "node:fs";
import { withSources } from "../../disk/source-file.js";
import { InvalidArgumentError, SnapshotNotFoundError } from "../../errors.js";
import { isPath } from "../../artifact/names.js";
import { loadCatalog } from "../../index/refresh.js";
import { absolutePath, type Home } from "../../msb/home.js";
import { cachedImages } from "../../msb/images.js";
import type { OperationOptions } from "../../progress.js";
import type { SnapshotRecord, Target } from "../backend.js";
import type { ArchiveInput, CheckOptions, CheckReport, SnapshotVerifyReport } from "./contract.js";
import { checkExpected, parseExpected } from "./expect.js";
import { checkLayers, type Opened, openSnapshot } from "./read-disk.js";
import { newestFirst, recordOf } from "../record.js";
import { describe, resolve } from "./resolve.js";
import type { Catalog } from "../../index/catalog.js";

export async function verify(home: Home, target: Target, options: OperationOptions): Promise<SnapshotVerifyReport> {
  const { path, manifest } = await checkSnapshot(home, target, null, options);
  const top = manifest.layers.every((layer) => layer.integrity) && manifest.layers.at(-1)?.integrity;
  const report = { digest: manifest.digest, path };
  if (!top) return { ...report, upper: { kind: "notRecorded" } };
  return { ...report, upper: { kind: "verified", algorithm: top.algorithm, digest: top.digest } };
}

/** Checks a snapshot or an archive, and says what that did and did not cover. */
export async function check(
  home: Home,
  subject: Target | ArchiveInput,
  options: CheckOptions,
  known?: Surroundings,
): Promise<CheckReport> {
  const expected = parseExpected(options.expect);
  const archive = await asArchive(home, subject);
  if (archive !== null) return (await import("./verify-archive.js")).checkArchive(home, archive, expected, options);

  const opened = await checkSnapshot(home, subject as Target, expected, options);
  const { manifest } = opened;
  const catalog = known?.catalog ?? (manifest.parent ? await loadCatalog(home, "read") : undefined);
  const hasImage = (known?.images ?? cachedImages(home)).has(manifest.image.manifestDigest);
  const image = `base image ${manifest.image.ref} (${manifest.image.manifestDigest})`;
  const unrecorded = manifest.layers.filter((layer) => !layer.integrity);
  return {
    status: unrecorded.length > 0 ? "unrecorded" : "verified",
    kind: "snapshot",
    snapshot: recordOf(opened, catalog),
    checked: [
      expected ? "the descriptor, against the expected digest" : "the descriptor's form, and the disk's size",
      ...manifest.layers.flatMap(({ file, integrity }) =>
        integrity ? `${file}, against ${integrity.algorithm} ${integrity.digest}` : [],
      ),
    ],
    notChecked: [
      ...unrecorded.map(({ file }) => `${file}: no hash was recorded`),
      ...(manifest.obstacle ? [`whatever comes with it besides its disk: it ${manifest.obstacle}`] : []),
      ...(hasImage ? [`the layers of the ${image}: msb records no hash of them`] : []),
    ],
    missing: [
      ...(manifest.parent && !catalog?.parentOf(opened) ? [`parent ${manifest.parent}`] : []),
      ...(hasImage ? [] : [image]),
    ],
  };
}

export interface Surroundings {
  readonly catalog: Catalog;
  readonly images: ReadonlyMap<string, unknown>;
}

/** Every snapshot, each with the function that checks it. The home is looked over only once. */
export async function storeChecks(
  home: Home,
  options: CheckOptions,
): Promise<Array<{ snapshot: SnapshotRecord; check: () => Promise<CheckReport> }>> {
  const known = { catalog: await loadCatalog(home, "read"), images: cachedImages(home) };
  const snapshots = known.catalog.all.map((summary) => recordOf(summary)).toSorted(newestFirst);
  return snapshots.map((snapshot) => ({ snapshot, check: () => check(home, snapshot, options, known) }));
}

/** Describes a snapshot, or the one in an archive, without hashing its disk. */
export async function inspect(
  home: Home,
  subject: Target | ArchiveInput,
  options: CheckOptions,
): Promise<SnapshotRecord> {
  const archive = await asArchive(home, subject);
  if (archive !== null) return (await import("./verify-archive.js")).inspectArchive(archive, options);
  return describe(home, await resolve(home, subject as Target));
}

function checkSnapshot(
  home: Home,
  target: Target,
  expected: string | null,
  options: OperationOptions,
): Promise<Opened> {
  return withSources(async (sources) => {
    const opened = await openSnapshot(home, target, sources, options.signal);
    checkExpected(expected, opened.manifest.digest);
    await checkLayers(opened, options);
    return opened;
  });
}

/** A stream, or a reference that names a file. Null for a snapshot. */
async function asArchive(home: Home, subject: Target | ArchiveInput): Promise<ArchiveInput | null> {
  if (typeof subject !== "string") return Symbol.asyncIterator in subject ? subject : null;
  const path = absolutePath(subject);
  if (subject.includes("\0") || !existsSync(path) || statSync(path).isDirectory()) return null;
  if (isPath(subject)) return path;
  try {
    await resolve(home, subject);
  } catch (error) {
    if (error instanceof SnapshotNotFoundError) return path;
    throw error;
  }
  throw new InvalidArgumentError(
    `${subject} is both a snapshot and a file here`,
    `Write ./${subject} for the file, or the snapshot's path.`,
  );
}
