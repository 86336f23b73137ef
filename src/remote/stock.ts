// The blobs that a push may build on. It asks the storage each time: no cache says what is there.
import { join } from "node:path";
import { hasCode } from "../errors.js";
import { readCondemned, sizesOf } from "./claims.js";
import { DamagedBlobError, IncompleteRemoteError } from "./errors.js";
import { readHoldings } from "./holdings.js";
import { type Blob, keyOfBlob, listBlobs } from "./objects.js";
import { PackReader } from "./packs/reader.js";
import { PackWorkers } from "./packs/workers.js";
import { inParallel } from "./parallel.js";
import { type FileMap, type Pack, Usage } from "./places.js";
import { blobsOf } from "./record.js";
import type { Remote } from "./remote.js";
import type { Storage } from "./storage/storage.js";

const PACKS_AT_A_TIME = 8;

export class Stock {
  #sizes = new Map<string, number>();
  #condemned = new Set<string>();
  readonly #unsound = new Set<string>();
  /** What this process has written. */
  readonly #own = new Set<string>();
  /** The frames that it has read and found sound, by pack and offset. */
  readonly #checked = new Set<string>();

  readonly #reader: PackReader;

  constructor(
    private readonly remote: Remote,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.#reader = new PackReader(remote.storage);
  }

  async refresh(): Promise<void> {
    const { storage } = this.remote;
    const [damaged, condemned] = await Promise.all([this.remote.damagedBlobs(), readCondemned(storage)]);
    for (const digest of damaged) this.#unsound.add(digest);
    this.#condemned = condemned;
    // Only now: a sentence is lifted after its blobs have gone.
    this.#sizes = storage.kind === "registry" ? await recordedBlobs(storage) : await listBlobs(storage);
  }

  get usable(): Blob[] {
    return [...this.#sizes].map(([digest, size]) => ({ digest, size })).filter((blob) => this.has(blob));
  }

  has(blob: Blob): boolean {
    return this.isSound(blob) && !this.#condemned.has(blob.digest);
  }

  isSound({ digest, size }: Blob): boolean {
    return this.#sizes.get(digest) === size && !this.#unsound.has(digest);
  }

  isGone({ digest }: Blob): boolean {
    return !this.#sizes.has(digest);
  }

  isOwn({ digest }: Blob): boolean {
    return this.#own.has(digest);
  }

  addOwn({ digest, size }: Blob): void {
    this.#own.add(digest);
    this.#sizes.set(digest, size);
  }

  /** Whether what these files take from earlier packs is there: in a folder by reading it, elsewhere by the packs' lengths. */
  async bears(files: readonly FileMap[]): Promise<boolean> {
    const { storage } = this.remote;
    const usage = new Usage(files);
    if (!usage.packs.every((pack) => this.has(pack))) return false;
    const earlier = usage.packs.filter((pack) => !this.isOwn(pack));
    if (storage.kind === "folder") {
      const workers = new PackWorkers(0, this.signal);
      await inParallel(earlier, PACKS_AT_A_TIME, (pack) => this.#read(pack, usage, workers)).finally(() =>
        workers.stop(),
      );
    }
    if (storage.kind === "registry") {
      const sizes = await sizesOf(storage, earlier);
      for (const { digest, size } of earlier) if (sizes.get(digest) !== size) this.#unsound.add(digest);
    }
    return earlier.every((pack) => this.has(pack));
  }

  async #read(pack: Pack, usage: Usage, workers: PackWorkers): Promise<void> {
    try {
      const frames = (await this.#reader.framesFor(usage, [pack])).flatMap((each) => each.frames);
      const unread = frames.filter(({ offset }) => !this.#checked.has(`${pack.digest} ${offset}`));
      const path = join(this.remote.storage.location, keyOfBlob(pack.digest));
      if (await workers.idlest.call("areSound", path, unread))
        return unread.forEach(({ offset }) => this.#checked.add(`${pack.digest} ${offset}`));
    } catch (error) {
      if (error instanceof IncompleteRemoteError || hasCode(error, "ENOENT"))
        return void this.#sizes.delete(pack.digest);
      if (!(error instanceof DamagedBlobError)) throw error;
    }
    this.#unsound.add(pack.digest);
    await this.remote.noteDamage(pack.digest);
  }
}

/** A registry lists no blobs, and keeps only those that a record names. */
async function recordedBlobs(storage: Storage): Promise<Map<string, number>> {
  const sizes = new Map<string, number>();
  for (const { packed } of await readHoldings(storage))
    for (const { digest, size } of packed ? blobsOf(packed) : []) sizes.set(digest, size);
  return sizes;
}
