// Reads packs whole and checks each against its name. What came over a network waits in a folder, so that it is fetched once.
import { open, rm, writeFile } from "node:fs/promises";
import { PRIVATE_FILE } from "../../os/durable.js";
import type { Staging } from "../../os/staging.js";
import { meter, type OperationOptions } from "../../progress.js";
import { DamagedBlobError } from "../errors.js";
import { faultOf } from "../holdings.js";
import { keyOfBlob, readBlob } from "../objects.js";
import type { RangeSource } from "../packs/reader.js";
import { inParallel } from "../parallel.js";
import type { Pack } from "../places.js";
import type { Remote } from "../remote.js";

const PACKS_AT_A_TIME = 3;

export class PackChecker implements RangeSource {
  readonly location: string;
  readonly kind = "folder";
  /** The sound packs by key, with the path of each that waits here. */
  readonly #sound = new Map<string, string | null>();

  constructor(
    private readonly remote: Remote,
    private readonly staging: Staging,
    private readonly options: OperationOptions,
  ) {
    this.location = remote.storage.location;
  }

  /** Notes every damaged one before it rejects, so that one push mends them all. */
  async check(packs: readonly Pack[]): Promise<void> {
    const { storage } = this.remote;
    const keys = new Set(packs.map(({ digest }) => keyOfBlob(digest)));
    for (const [key, path] of this.#sound) {
      if (path === null || keys.has(key)) continue;
      this.#sound.delete(key);
      await rm(path);
    }
    const unread = packs.filter(({ digest }) => !this.#sound.has(keyOfBlob(digest)));
    const advance = meter(
      this.options,
      "reading",
      unread.reduce((sum, { size }) => sum + size, 0),
    );
    const faults = await inParallel(unread, PACKS_AT_A_TIME, async (pack) => {
      const bytes = await readBlob(storage, pack).catch(faultOf);
      advance(pack.size);
      if (bytes instanceof DamagedBlobError) await this.remote.noteDamage(pack.digest);
      if (bytes instanceof Error) return bytes;
      const path = storage.kind === "folder" ? null : this.staging.newPath();
      if (path !== null) await writeFile(path, bytes, { mode: PRIVATE_FILE });
      this.#sound.set(keyOfBlob(pack.digest), path);
      return null;
    });
    const fault = faults.find(Boolean);
    if (fault) throw fault;
  }

  async getRange(key: string, offset: number, length: number, into?: Buffer): Promise<Buffer | null> {
    const path = this.#sound.get(key);
    if (!path) return this.remote.storage.getRange(key, offset, length, into);
    const file = await open(path);
    const { buffer, bytesRead } = await file
      .read(into ?? Buffer.allocUnsafe(length), 0, length, offset)
      .finally(() => file.close());
    return buffer.subarray(0, bytesRead);
  }
}
