// How writers and prunes keep out of each other's way with no lock. A writer claims its blobs and then looks for a
// sentence on them; a prune sentences blobs and then looks for claims. Whichever writes second sees the other.
import { randomBytes } from "node:crypto";
import * as v from "valibot";
import { Sha256 } from "../artifact/schemas.js";
import { unlessDamaged } from "./errors.js";
import { type Blob, jsonText, keyOf, keyOfBlob, listBlobs, listFolder, readJson } from "./objects.js";
import { inParallel, REQUESTS } from "./parallel.js";
import { blobsOf, type PackedRecord, recordText, usesOf } from "./record.js";
import type { Storage } from "./storage/storage.js";

/** A claim that has not been written for this long, by the storage's clock, is taken for a dead writer's. */
export const CLAIM_LIFE_MS = 3_600_000;
const [CHECK_EVERY_MS, RENEW_AFTER_CHECKS] = [5000, 60];

const ListSchema = v.object({ snapshot: v.optional(v.nullable(Sha256), null), blobs: v.array(Sha256) });
export type BlobList = v.InferOutput<typeof ListSchema>;

export function newListKey(folder: "claims" | "condemned"): string {
  return keyOf(folder, `sha256:${randomBytes(32).toString("hex")}`);
}

export function readList(storage: Storage, key: string): Promise<BlobList | null> {
  return readJson(storage, key, ListSchema);
}

/** By key. Only rot makes one unreadable, and its writer is then long gone. */
export async function readLists(storage: Storage, folder: "claims" | "condemned"): Promise<Map<string, BlobList>> {
  const keys =
    storage.kind === "registry" ? [] : [...(await listFolder(storage, folder)).values()].map(({ key }) => key);
  const lists = await inParallel(keys, REQUESTS, (key) => unlessDamaged(readList(storage, key)));
  return new Map(keys.flatMap((key, index) => (lists[index] ? [[key, lists[index]]] : [])));
}

/** The blobs that some prune may delete at any moment, however long ago it said so. */
export async function readCondemned(storage: Storage): Promise<Set<string>> {
  return new Set([...(await readLists(storage, "condemned")).values()].flatMap(({ blobs }) => blobs));
}

/** The sizes of those `blobs` that are there, and perhaps of others. */
export async function sizesOf(storage: Storage, blobs: readonly Blob[]): Promise<Map<string, number>> {
  if (storage.kind !== "registry" && blobs.length > REQUESTS) return listBlobs(storage);
  const found = await inParallel(blobs, REQUESTS, ({ digest }) => storage.stat(keyOfBlob(digest)));
  return new Map(blobs.flatMap(({ digest }, index) => (found[index] ? [[digest, found[index].size]] : [])));
}

/** A registry needs none: it refuses a record whose blobs are gone, and keeps those of any other. */
export class Claim {
  readonly #key = newListKey("claims");
  readonly #blobs = new Set<string>();
  readonly #timer: NodeJS.Timeout;
  #writing: Promise<void> | undefined;
  #writtenCount = 0;
  #checks = 0;
  #isCommitting = false;

  constructor(
    private readonly storage: Storage,
    private readonly snapshot: string | null,
  ) {
    // This only saves a long push from sending again what a prune took meanwhile. Safety rests on `commit`.
    this.#timer = setInterval(() => {
      const isDue = this.#blobs.size > this.#writtenCount || ++this.#checks % RENEW_AFTER_CHECKS === 0;
      if (isDue && !this.#isCommitting) this.write().catch(() => {});
    }, CHECK_EVERY_MS).unref();
  }

  hold({ digest }: Blob): void {
    this.#blobs.add(digest);
  }

  write(): Promise<void> {
    if (this.storage.kind === "registry") return Promise.resolve();
    this.#writtenCount = this.#blobs.size;
    const put = (): Promise<void> =>
      this.storage.put(this.#key, jsonText({ snapshot: this.snapshot, blobs: [...this.#blobs] }));
    return (this.#writing = (this.#writing ?? Promise.resolve()).then(put, put));
  }

  /** The time by the storage's clock. */
  async now(): Promise<number | null> {
    await this.write();
    return this.storage.kind === "registry" ? null : ((await this.storage.stat(this.#key))?.modifiedMs ?? null);
  }

  /**
   * Writes a record, unless one of its blobs is gone or may go, or `isStillWanted` says no at the last moment.
   * False also if a prune took this writer for dead meanwhile: the caller then looks at the remote anew.
   */
  async commit(record: PackedRecord, isStillWanted?: () => Promise<boolean>): Promise<boolean> {
    const { storage } = this;
    const blobs = blobsOf(record);
    this.#isCommitting = true;
    try {
      for (const blob of blobs) this.hold(blob);
      await this.write();
      // In this order: a sentence is lifted only after its blobs have gone.
      const condemned = await readCondemned(storage);
      const sizes = await sizesOf(storage, blobs);
      if (blobs.some(({ digest, size }) => condemned.has(digest) || sizes.get(digest) !== size)) return false;
      if (isStillWanted && !(await isStillWanted())) return false;
      await storage.put(keyOf("records", record.digest), recordText(record), usesOf(record));
      return storage.kind === "registry" || (await storage.stat(this.#key)) !== null;
    } finally {
      this.#isCommitting = false;
    }
  }

  async release(): Promise<void> {
    clearInterval(this.#timer);
    const remove = (): Promise<void> => this.storage.delete(this.#key);
    await this.#writing?.then(remove, remove);
  }
}

/** A claim that cannot be deleted fails nothing, since it runs out. `onLeft` hears why. */
export async function withClaim<Result>(
  storage: Storage,
  snapshot: string | null,
  work: (claim: Claim) => Promise<Result>,
  onLeft: (error: Error) => void = () => {},
): Promise<Result> {
  const claim = new Claim(storage, snapshot);
  return work(claim).finally(() => claim.release().catch(onLeft));
}
