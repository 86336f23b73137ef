import { closeSync, constants, createReadStream, fstatSync, open as openThen, read, type Stats } from "node:fs";
import { link, open, readdir, rm, stat, unlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { FileNotFoundError, hasCode, InvalidArgumentError, StorageError } from "../../../errors.js";
import { PRIVATE_FILE, publish, syncFolder } from "../../../os/durable.js";
import { handOver } from "../../../os/owner.js";
import { Staging } from "../../../os/staging.js";
import { statOf } from "../../../os/stamp.js";
import { BLOBS, type Content, joined, type Storage, type StoredObject } from "../storage.js";
import { fileModeIn, makeSharedFolders } from "./sharing.js";

const STATS_AT_A_TIME = 64;

// Only these two can wait for a drive. In a pull, each answer waits in turn for a frame that this thread is decoding.
const [openFd, readAt] = [promisify(openThen), promisify(read)];

export class FolderStorage implements Storage {
  readonly kind = "folder";
  /** One for all writes, at the top: making one reads its whole parent folder, to delete what dead writers left. */
  #staging: Promise<Staging> | undefined;

  constructor(
    readonly location: string,
    private readonly signal: AbortSignal | undefined,
  ) {
    if (statOf(location)?.isFile()) {
      throw new InvalidArgumentError(
        `${location} is a file, not a remote`,
        "Give a folder. For an archive, use save or load.",
      );
    }
  }

  get(key: string, limit: number): Promise<Buffer | null> {
    return this.getRange(key, 0, limit);
  }

  async getRange(key: string, offset: number, length: number, into?: Buffer): Promise<Buffer | null> {
    const path = this.#pathOf(key);
    // Opening a pipe would wait for ever.
    const fd = await unlessAbsent(openFd(path, constants.O_RDONLY | constants.O_NONBLOCK));
    if (fd === null) return null;
    try {
      const stats = fstatSync(fd);
      if (!stats.isFile()) throw new StorageError(`${path} is not a regular file`, "Move it out of the remote.");
      const size = Math.max(0, Math.min(length, stats.size - offset));
      const bytes = into?.subarray(0, size) ?? Buffer.allocUnsafe(size);
      let filled = 0;
      for (let count = -1; count !== 0 && filled < bytes.length; filled += count)
        count = (await readAt(fd, bytes, filled, bytes.length - filled, offset + filled)).bytesRead;
      return bytes.subarray(0, filled);
    } finally {
      closeSync(fd);
    }
  }

  async *stream(key: string): AsyncGenerator<Uint8Array> {
    yield* createReadStream(this.#pathOf(key), { highWaterMark: 1 << 20 });
  }

  async stat(key: string): Promise<StoredObject | null> {
    const stats: Stats | null = await unlessAbsent(stat(this.#pathOf(key)));
    return stats?.isFile() ? { key, size: stats.size, modifiedMs: stats.mtimeMs } : null;
  }

  async *list(prefix: string): AsyncGenerator<StoredObject> {
    const folder = prefix.slice(0, prefix.lastIndexOf("/") + 1);
    const all = (await unlessAbsent(readdir(this.#pathOf(folder), { withFileTypes: true }))) ?? [];
    // No key begins with a dot, as unfinished work and a desktop's own files do.
    const entries = all.filter(({ name }) => (folder + name).startsWith(prefix) && !/^\.|^lost\+found$/.test(name));
    for (let at = 0; at < entries.length; at += STATS_AT_A_TIME) {
      const some = entries.slice(at, at + STATS_AT_A_TIME);
      yield* (await Promise.all(some.map(({ name }) => this.stat(folder + name)))).filter((object) => object !== null);
    }
    for (const entry of entries) if (entry.isDirectory()) yield* this.list(`${folder}${entry.name}/`);
  }

  put(key: string, content: Content): Promise<void> {
    return this.#staged(key, content, publish);
  }

  /** A link fails if its name is taken, also between the hosts of a network filesystem. */
  putIfAbsent(key: string, content: Content): Promise<boolean> {
    return this.#staged(key, content, async (staged, path) => {
      try {
        await link(staged, path);
      } catch (error) {
        if (statOf(path)) return false;
        // FAT, as on a removable drive, has no links.
        if (!hasCode(error, "EPERM", "ENOTSUP", "ENOSYS")) throw error;
        await publish(staged, path);
      }
      await syncFolder(dirname(path));
      return true;
    });
  }

  async delete(key: string): Promise<void> {
    const path = this.#pathOf(key);
    // A blob that a crash brings back is only garbage.
    if ((await unlessAbsent(unlink(path))) !== null && !key.startsWith(BLOBS)) await syncFolder(dirname(path));
  }

  async checkExists(): Promise<void> {
    if (await unlessAbsent(stat(this.location))) return;
    throw new FileNotFoundError(
      `The remote ${this.location} does not exist`,
      "Check the path, and that it is mounted.",
    );
  }

  async close(): Promise<void> {
    await (await this.#staging?.catch(() => null))?.discard();
  }

  #pathOf(key: string): string {
    this.signal?.throwIfAborted();
    return join(this.location, key);
  }

  /** Has `name` give a synced file its path. */
  async #staged<Result>(
    key: string,
    content: Content,
    name: (staged: string, path: string) => Promise<Result>,
  ): Promise<Result> {
    const path = this.#pathOf(key);
    await makeSharedFolders(dirname(path));
    const staged = (await (this.#staging ??= Staging.in(this.location))).newPath();
    try {
      const file = await open(staged, "wx", PRIVATE_FILE);
      try {
        handOver(staged);
        const mode = fileModeIn(dirname(path));
        if (mode !== PRIVATE_FILE) await file.chmod(mode);
        const bytes = joined(content);
        for (let done = 0; done < bytes.length;)
          done += (await file.write(bytes, done, bytes.length - done, done)).bytesWritten;
        await file.sync();
      } finally {
        await file.close();
      }
      return await name(staged, path);
    } finally {
      await rm(staged, { force: true });
    }
  }
}

function unlessAbsent<Value>(reading: Promise<Value>): Promise<Value | null> {
  return reading.catch((error: unknown) => (hasCode(error, "ENOENT") ? null : Promise.reject(error)));
}
