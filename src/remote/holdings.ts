// Everything that a remote holds, in either layout, damaged or not.
import { SnapshotIntegrityError, UnsupportedError } from "../errors.js";
import { readLists } from "./claims.js";
import { IncompleteRemoteError } from "./errors.js";
import { type ArchivedRecord, readArchivedRecord } from "./layout-1.js";
import { type Named, readName } from "./names.js";
import { listFolder } from "./objects.js";
import { inParallel, REQUESTS } from "./parallel.js";
import type { Pack } from "./places.js";
import { type PackedRecord, readRecord } from "./record.js";
import type { Storage } from "./storage/storage.js";

export type Fault = SnapshotIntegrityError | UnsupportedError;

/** One snapshot, or one name that cannot be read, whose digest is then empty. */
export interface Holding {
  readonly digest: string;
  readonly names: string[];
  /** Its records in layouts 2 and 1. The first counts if there are both. */
  packed: PackedRecord | null;
  archived: ArchivedRecord | null;
  /** When its record of layout 1 was written. */
  archivedAtMs?: number | null;
  /** Why the record that counts cannot be read. */
  fault: Fault | null;
}

export function faultOf(error: unknown): Fault {
  if (error instanceof SnapshotIntegrityError || error instanceof UnsupportedError) return error;
  throw error;
}

export async function readNames(storage: Storage): Promise<Map<string, Named | Fault>> {
  const names = [...(await listFolder(storage, "names")).keys()].toSorted();
  const read = await inParallel(names, REQUESTS, (name) => readName(storage, name).catch(faultOf));
  return new Map(names.flatMap((name, index) => (read[index] ? [[name, read[index]]] : [])));
}

/** Those of layout 2. `known` are read even if the listing lacks them, as it may one that is being replaced. */
export async function readRecords(
  storage: Storage,
  known: Iterable<string> = [],
): Promise<Map<string, PackedRecord | Fault>> {
  const digests = [...new Set([...(await listFolder(storage, "records")).keys(), ...known])].toSorted();
  // Most packs are in many records, and are kept in memory once.
  const packs = new Map<string, Pack>();
  const shared = (pack: Pack): Pack => {
    const key = `${pack.digest} ${pack.size} ${pack.blocks}`;
    return packs.get(key) ?? (packs.set(key, pack), pack);
  };
  const read = await inParallel(digests, REQUESTS, (digest) =>
    readRecord(storage, digest).then((record) => record && { ...record, packs: record.packs.map(shared) }, faultOf),
  );
  return new Map(digests.flatMap((digest, index) => (read[index] ? [[digest, read[index]]] : [])));
}

export async function readHoldings(storage: Storage): Promise<Holding[]> {
  // Names first, since a record is written before its name.
  const names = await readNames(storage);
  const [records, archived] = await Promise.all([readRecords(storage), listFolder(storage, "snapshots")]);
  const holdings = new Map<string, Holding>();
  const holdingOf = (digest: string, key = digest): Holding => {
    const holding = holdings.get(key) ?? { digest, names: [], packed: null, archived: null, fault: null };
    holdings.set(key, holding);
    return holding;
  };

  for (const [digest, record] of records)
    Object.assign(holdingOf(digest), record instanceof Error ? { fault: record } : { packed: record });
  await inParallel(archived, REQUESTS, async ([digest, { modifiedMs }]) => {
    const record = await readArchivedRecord(storage, digest).catch(faultOf);
    if (record instanceof Error) holdingOf(digest).fault ??= records.has(digest) ? null : record;
    else if (record) Object.assign(holdingOf(digest), { archived: record, archivedAtMs: modifiedMs });
  });
  for (const [name, named] of names) {
    if (named instanceof Error) Object.assign(holdingOf("", name), { names: [name], fault: named });
    else if (holdings.has(named.digest)) holdingOf(named.digest).names.push(name);
    else {
      const found = await behindName(storage, name, named);
      if (found) Object.assign(holdingOf(named.digest), found, { names: [name] });
    }
  }
  return [...holdings.values()];
}

/** For a name whose record was not listed. Null if it was being removed, or is a push's that has not ended. */
async function behindName(storage: Storage, name: string, { digest, record }: Named): Promise<Partial<Holding> | null> {
  if (record) return { packed: record };
  const claims = await readLists(storage, "claims");
  const now = await readRecord(storage, digest).catch(faultOf);
  if (now) return now instanceof Error ? { fault: now } : { packed: now };
  if ([...claims.values()].some(({ snapshot }) => snapshot === digest)) return null;
  const isStill = (await readName(storage, name))?.digest === digest;
  return isStill ? { fault: nameWithoutRecord(storage, name, digest) } : null;
}

export function nameWithoutRecord({ location }: Storage, name: string, digest: string): IncompleteRemoteError {
  return new IncompleteRemoteError(`${location} has the name ${name} without ${digest}`);
}
