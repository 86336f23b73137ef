import { isDeepStrictEqual } from "node:util";
import { hexOf } from "../artifact/digest.js";
import { checkNewName, digestPrefixOf } from "../artifact/names.js";
import { InvalidArgumentError, SnapshotIntegrityError, SnapshotNotFoundError } from "../errors.js";
import { sizesOf } from "./claims.js";
import { DamagedBlobError } from "./errors.js";
import { type Holding, nameWithoutRecord, readHoldings } from "./holdings.js";
import { type ArchivedRecord, chainOf, readArchivedRecord } from "./layout-1.js";
import { readName } from "./names.js";
import { damagedBlob, listFolder, missingBlob } from "./objects.js";
import { blobsOf, type PackedRecord, readRecord } from "./record.js";
import type { Remote } from "./remote.js";
import type { Storage } from "./storage/storage.js";

export type RemoteRecord = PackedRecord | ArchivedRecord;

export interface Found {
  readonly record: RemoteRecord;
  /** The name that it was found by. */
  readonly name: string | null;
}

export async function readEither(storage: Storage, digest: string): Promise<RemoteRecord | null> {
  return (await readRecord(storage, digest)) ?? readArchivedRecord(storage, digest);
}

/** Finds a name, a digest or a unique digest prefix. As in a home, a name comes first. */
export async function lookUp(storage: Storage, reference: string): Promise<Found> {
  const { name, hex } = readingsOf(reference);
  const named = name === null ? null : await readName(storage, name);
  if (name !== null && named) {
    const record = (await readEither(storage, named.digest)) ?? named.record;
    if (record) return { record, name };
    // It may have been removed in between.
    if ((await readName(storage, name))?.digest !== named.digest) return lookUp(storage, reference);
    throw nameWithoutRecord(storage, name, named.digest);
  }

  let digests = [`sha256:${hex}`];
  if (hex.length < 64) {
    const listings = hex
      ? await Promise.all((["records", "snapshots"] as const).map((folder) => listFolder(storage, folder, hex)))
      : [];
    digests = [...new Set(listings.flatMap((listing) => [...listing.keys()]))];
  }
  if (digests.length > 1) throw ambiguous(storage, reference);
  const record = digests[0] && (await readEither(storage, digests[0]));
  if (record) return { record, name: null };
  await storage.checkExists();
  // A mirror of one tag has no other record.
  const mirrored =
    hex && storage.kind === "registry" && findAmong(storage, await readHoldings(storage), reference).holding.packed;
  if (mirrored) return { record: mirrored, name: null };
  throw notFound(storage, reference);
}

/** The same, among what has been read already, so a damaged one is found too. */
export function findAmong(
  storage: Storage,
  holdings: readonly Holding[],
  reference: string,
): { holding: Holding; name: string | null } {
  const { name, hex } = readingsOf(reference);
  const named = holdings.find(({ names }) => name !== null && names.includes(name));
  if (named) return { holding: named, name };
  const [holding, other] = holdings.filter(({ digest }) => hex !== "" && hexOf(digest).startsWith(hex));
  if (other) throw ambiguous(storage, reference);
  if (!holding) throw notFound(storage, reference);
  return { holding, name: null };
}

/** Rejects unless every object of a record is there, at its full length. `sizes` may be from a listing. */
export async function checkPresent(
  storage: Storage,
  record: RemoteRecord,
  sizes?: ReadonlyMap<string, number>,
): Promise<void> {
  if (record.layout === 1) return void (await chainOf(storage, record));
  const found = sizes ?? (await sizesOf(storage, blobsOf(record)));
  for (const blob of blobsOf(record)) {
    const size = found.get(blob.digest);
    if (size === undefined) throw missingBlob(storage, blob);
    if (size !== blob.size) throw damagedBlob(storage, blob, `it has ${size} bytes, not ${blob.size}`);
  }
}

/**
 * Readers take no lock, so a prune or a repair may replace a record under one. What looks like damage is that only if
 * the record still stands. With `noting`, it is then noted for the next push.
 */
export async function withStandingRecord<Result>(
  { storage, noting }: { readonly storage: Storage; readonly noting?: Remote },
  first: RemoteRecord,
  work: (record: RemoteRecord) => Promise<Result>,
): Promise<Result> {
  for (let record = first; ;) {
    try {
      return await work(record);
    } catch (error) {
      if (!(error instanceof SnapshotIntegrityError)) throw error;
      const now = (await lookUp(storage, record.digest)).record;
      if (isDeepStrictEqual(now, record)) {
        if (error instanceof DamagedBlobError) await noting?.noteDamage(error.digest);
        throw error;
      }
      record = now;
    }
  }
}

/** Rejects with `SnapshotNotFoundError` or `IncompleteRemoteError` unless a pull could find all of a snapshot. */
export async function checkHeld(storage: Storage, reference: string): Promise<true> {
  const { record } = await lookUp(storage, reference);
  await withStandingRecord({ storage }, record, (standing) => checkPresent(storage, standing));
  return true;
}

function readingsOf(reference: string): { name: string | null; hex: string } {
  const hex = hexOf(digestPrefixOf(reference) ?? "");
  if (hex !== "" && reference.includes(":")) return { name: null, hex };
  checkNewName(reference);
  return { name: reference, hex };
}

function ambiguous({ location }: Storage, reference: string): InvalidArgumentError {
  return new InvalidArgumentError(`${reference} is ambiguous on ${location}`, "Give more of the digest.");
}

function notFound({ location }: Storage, reference: string): SnapshotNotFoundError {
  return new SnapshotNotFoundError(
    `There is no snapshot ${JSON.stringify(reference)} on ${location}`,
    "Check the name, or push it first.",
  );
}
