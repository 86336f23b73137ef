// Nothing here writes: not the index, not a lock, not a temporary file.
import { existsSync, statSync } from "node:fs";
import type { ArchiveInput } from "../../../archive/types.js";
import { filesOf } from "../../../artifact/descriptor.js";
import { checkExpected, parseExpected } from "../../../artifact/expect.js";
import { knownHash } from "../../../artifact/facts.js";
import { isPath } from "../../../artifact/names.js";
import { withSources } from "../../../disk/source-file.js";
import { InvalidArgumentError, SnapshotNotFoundError } from "../../../errors.js";
import { ImageHealth } from "../../../image/health.js";
import type { Catalog } from "../../../index/catalog.js";
import { Lookup } from "../../../index/lookup.js";
import { loadCatalog } from "../../../index/refresh.js";
import { absolutePath, type Home } from "../../../msb/home.js";
import type { OperationOptions } from "../../../progress.js";
import { checkLayers, type OpenSnapshot, openSnapshot } from "../../../store/open.js";
import { resolve } from "../../../store/resolve.js";
import type { SnapshotRecord, Target } from "../../backend.js";
import { newestFirst, recordOf } from "../../record.js";
import { get } from "../get.js";
import { absentSnapshots, checkHomeIsThere } from "./absent.js";
import type { CheckOptions, CheckReport, SnapshotVerifyReport } from "./types.js";

export async function verify(home: Home, target: Target, options: OperationOptions): Promise<SnapshotVerifyReport> {
  const { path, descriptor } = await checkSnapshot(home, target, null, options);
  const top = descriptor.layers.every((layer) => layer.integrity) && descriptor.layers.at(-1)?.integrity;
  const report = { digest: descriptor.digest, path };
  if (!top) return { ...report, upper: { kind: "notRecorded" } };
  return { ...report, upper: { kind: "verified", algorithm: top.algorithm, digest: top.digest } };
}

/** Checks a snapshot or an archive, and says what that did and did not cover. */
export async function check(
  home: Home,
  subject: Target | ArchiveInput,
  options: CheckOptions,
  known?: SharedLookups,
): Promise<CheckReport> {
  const expected = parseExpected(options.expect);
  const archive = await asArchive(home, subject);
  if (archive !== null) return (await import("./archive.js")).checkArchive(home, archive, expected, options);

  const opened = await checkSnapshot(home, subject as Target, expected, options);
  const { descriptor } = opened;
  // A missing parent fails only a strict check.
  const isEnough = (found: Catalog): boolean => !options.strict || found.parentOf(opened) !== undefined;
  const catalog =
    known?.catalog ??
    (descriptor.parent ? await new Lookup(home).find({ identities: [descriptor.parent] }, isEnough) : undefined);
  const image = await (known?.images ?? new ImageHealth(home)).report(descriptor.image, options);
  const unrecorded = filesOf(descriptor).filter((layer) => !layer.integrity);
  return {
    status: unrecorded.length > 0 ? "unrecorded" : "verified",
    kind: "snapshot",
    snapshot: recordOf(opened, catalog),
    archiveDigest: null,
    checked: [
      expected ? "the descriptor, against the expected digest" : "the descriptor's form, and the disk's size",
      ...filesOf(descriptor).flatMap((layer) => {
        const hash = knownHash(opened, layer);
        const source = layer.integrity ? hash?.algorithm : "the root that was kept when it was written here,";
        return hash ? `${layer.file}, against ${source} ${hash.digest}` : [];
      }),
      ...image.checked,
    ],
    notChecked: [
      ...unrecorded.map(({ file }) => `${file}: no hash was recorded in its descriptor`),
      ...image.notChecked,
    ],
    missing: [
      ...(descriptor.parent && !catalog?.parentOf(opened) ? [`parent ${descriptor.parent}`] : []),
      ...image.missing,
    ],
  };
}

/** What the checks of one home share. */
export interface SharedLookups {
  readonly catalog: Catalog;
  readonly images: ImageHealth;
}

interface StoreEntry {
  readonly snapshot: SnapshotRecord;
  readonly check: () => Promise<CheckReport>;
}

/** Every snapshot, each with the function that checks it. The home is looked over only once. */
export async function storeChecks(home: Home, options: CheckOptions): Promise<StoreEntry[]> {
  checkHomeIsThere(home);
  const known = { catalog: await loadCatalog(home, "read"), images: new ImageHealth(home) };
  const snapshots = known.catalog.all.map((stored) => recordOf(stored)).toSorted(newestFirst);
  const entries = [
    ...snapshots.map((snapshot) => ({ snapshot, check: () => check(home, snapshot, options, known) })),
    ...absentSnapshots(home, options.strict ?? false).map(({ path, fault }) => ({
      snapshot: recordOf({ path, fault, name: null, descriptor: null, allocatedBytes: null }),
      check: () => Promise.reject(fault),
    })),
  ];
  if (entries.length > 0 || !options.strict) return entries;
  throw new SnapshotNotFoundError(`There is no snapshot in ${home.snapshots}`, "Check MSB_HOME, and attach its drive.");
}

/** Describes a snapshot, or the one in an archive, without hashing its disk. */
export async function inspect(
  home: Home,
  subject: Target | ArchiveInput,
  options: CheckOptions,
): Promise<SnapshotRecord> {
  const archive = await asArchive(home, subject);
  if (archive !== null) return (await import("./archive.js")).inspectArchive(archive, options);
  return get(home, subject as Target);
}

function checkSnapshot(
  home: Home,
  target: Target,
  expected: string | null,
  options: OperationOptions,
): Promise<OpenSnapshot> {
  return withSources(async (sources) => {
    const opened = await openSnapshot(home, target, sources, options.signal);
    checkExpected(expected, opened.descriptor.digest);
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
