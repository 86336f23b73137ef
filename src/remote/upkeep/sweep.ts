// Deletes the blobs that nothing needs. claims.ts says why that is safe beside pushes.
import { CLAIM_LIFE_MS, newListKey, readList, readLists } from "../claims.js";
import { unlessDamaged } from "../errors.js";
import { type Fault, faultOf, readNames, readRecords } from "../holdings.js";
import { readEither } from "../look-up.js";
import { jsonText, keyOf, keyOfBlob, listBlobs, listFolder } from "../objects.js";
import { inParallel, REQUESTS } from "../parallel.js";
import { blobsOf } from "../record.js";
import type { Remote } from "../remote.js";
import type { Storage } from "../storage/storage.js";

export interface Swept {
  /** The size of the blobs that only a claim keeps. */
  readonly claimedBytes: number;
}

interface Needs {
  readonly claimed: ReadonlySet<string>;
  readonly recorded: ReadonlySet<string>;
  readonly records: readonly string[];
}

/** `now` is by the storage's clock. A writer that was only slow notices, and checks its record again. */
export async function dropDeadClaims(storage: Storage, now: number): Promise<void> {
  for (const { key, modifiedMs } of (await listFolder(storage, "claims")).values()) {
    if (now - (modifiedMs ?? now) < CLAIM_LIFE_MS) continue;
    const digest = (await unlessDamaged(readList(storage, key)))?.snapshot;
    // It may have named a snapshot just as that was removed.
    if (digest && !(await readEither(storage, digest).catch(faultOf))) {
      for (const [name, named] of await readNames(storage))
        if (!(named instanceof Error) && named.digest === digest) await storage.delete(keyOf("names", name));
    }
    await storage.delete(key);
  }
}

/** Rejects, having deleted nothing, if a record or a claim cannot be read: it may need any blob. */
export async function sweep(remote: Remote): Promise<Swept> {
  const { storage } = remote;
  const sizes = await listBlobs(storage);
  let needs = await readNeeds(storage, []);
  const isFree = (digest: string): boolean => !needs.claimed.has(digest) && !needs.recorded.has(digest);
  const sentenced = [...sizes.keys()].filter(isFree);
  if (sentenced.length > 0) {
    const key = newListKey("condemned");
    await storage.put(key, jsonText({ blobs: sentenced }));
    needs = await readNeeds(storage, needs.records).catch((error: unknown) =>
      storage.delete(key).then(() => Promise.reject(error)),
    );
    await inParallel(sentenced.filter(isFree), REQUESTS, (digest) => storage.delete(keyOfBlob(digest)));
    // Not after a failure, when a deletion may still be on its way.
    await storage.delete(key);
  }
  await forgetGone(remote);
  const held = [...needs.claimed].filter((digest) => !needs.recorded.has(digest));
  return { claimedBytes: held.reduce((sum, digest) => sum + (sizes.get(digest) ?? 0), 0) };
}

/** Claims first: a writer drops its claim only after its record is there. */
async function readNeeds(storage: Storage, knownRecords: readonly string[]): Promise<Needs> {
  const claims = await inParallel((await listFolder(storage, "claims")).values(), REQUESTS, ({ key }) =>
    readList(storage, key),
  );
  const records = await readRecords(storage, knownRecords);
  const recorded = new Set<string>();
  for (const record of records.values()) {
    if (record instanceof Error) throw record satisfies Fault;
    for (const { digest } of blobsOf(record)) recorded.add(digest);
  }
  return { claimed: new Set(claims.flatMap((claim) => claim?.blobs ?? [])), recorded, records: [...records.keys()] };
}

/** Another prune's sentence stands while any of its blobs is there, since that prune may only be slow. */
async function forgetGone(remote: Remote): Promise<void> {
  const { storage } = remote;
  const [sentences, damaged] = await Promise.all([readLists(storage, "condemned"), remote.damagedBlobs()]);
  if (sentences.size + damaged.size === 0) return;
  const left = await listBlobs(storage);
  for (const [key, { blobs }] of sentences) if (!blobs.some((digest) => left.has(digest))) await storage.delete(key);
  for (const digest of damaged) if (!left.has(digest)) await remote.forgetDamage(digest);
}
