import { randomUUID } from "node:crypto";
import { close, closeSync, constants, existsSync, mkdtempSync, openSync, statfsSync, statSync } from "node:fs";
import { readdir, rename, rm, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { hasCode, StorageError } from "../errors.js";
import { makeFolders, publish, syncFolder, writeSynced } from "./durable.js";
import { handOver } from "./owner.js";
import { checkRemovable, tooLarge } from "./refusals.js";
import { tryFlock } from "./system.js";

const PREFIX = ".msbsnap-staging-";
const RETIRED_PREFIX = ".msbsnap-removed-";
/** NFS, SMB, CIFS, 9p, Ceph and FUSE, where a lock on a folder may be seen only by its own host. */
const SHARED_FILESYSTEMS = new Set([0x6969, 0xfe534d42, 0xff534d42, 0x01021997, 0x00c36400, 0x65735546]);
const DAY_MS = 86_400_000;

/** What this process has retired and has yet to delete, with the path that each had. */
const retiredHere = new Map<string, string>();

/**
 * A private folder for unfinished work, beside its destination so that one rename publishes it.
 * Its owner holds an `flock` on it: a folder that nobody holds was left by a dead process.
 */
export class Staging {
  #count = 0;

  private constructor(
    private readonly path: string,
    private readonly fd: number,
    private readonly madeFolders: readonly string[],
  ) {}

  /** It first deletes the leftovers in `parent`, unless `sweep` is false. */
  static async in(parent: string, options = { sweep: true }): Promise<Staging> {
    for (let attempt = 1; ; attempt++) {
      try {
        const made = await makeFolders(parent);
        if (options.sweep) await sweep(parent);
        const path = mkdtempSync(join(parent, PREFIX));
        handOver(path);
        const fd = claim(path);
        // Null when another process took it for a leftover in the moment before it was locked.
        if (fd !== null) return new Staging(path, fd, made);
      } catch (error) {
        // Another process may have taken back a parent that it made.
        if (!hasCode(error, "ENOENT") || attempt > 10) throw error;
      }
    }
  }

  /** An unused path inside it. */
  newPath(): string {
    return join(this.path, String(this.#count++));
  }

  /** Deletes whatever was not published, and the parent folders that were made for nothing. */
  async discard(): Promise<void> {
    try {
      // Usually it is empty by now.
      await rmdir(this.path).catch(() => rm(this.path, { recursive: true, force: true }));
      for (const folder of this.madeFolders) await rmdir(folder);
    } catch {
      // A parent is in use, or a later run will reclaim the rest. Neither changes the operation's outcome.
    } finally {
      // Closing a deleted folder frees its block, which nobody has to wait for.
      close(this.fd, () => {});
    }
  }
}

export async function withStaging<Result>(
  parent: string,
  work: (staging: Staging) => Promise<Result>,
): Promise<Result> {
  const staging = await Staging.in(parent);
  try {
    return await work(staging);
  } catch (error) {
    throw tooLarge(error, "The file", parent);
  } finally {
    await staging.discard();
  }
}

/** Replaces or creates a small private file: after any crash it has the old content or the new. */
export function replaceFile(path: string, content: string | Uint8Array): Promise<void> {
  return withStaging(dirname(path), async (staging) => {
    const staged = staging.newPath();
    await writeSynced(staged, content);
    await publish(staged, path);
  });
}

/** Takes a folder out of sight in one step, needing no free space. `reclaim` then deletes it. */
export async function retire(path: string): Promise<void> {
  checkRemovable(path);
  const hidden = join(dirname(path), `${RETIRED_PREFIX}${randomUUID()}`);
  await rename(path, hidden);
  retiredHere.set(hidden, path);
  await syncFolder(dirname(path));
}

/** Deletes what is left over in `parent`. It fails only if something that this process retired is still there. */
export async function reclaim(parent: string): Promise<void> {
  const own = [...retiredHere].filter(([hidden]) => dirname(hidden) === parent);
  for (const [hidden] of own) retiredHere.delete(hidden);
  await sweep(parent);
  for (const [hidden, path] of own) {
    await rm(hidden, { recursive: true, force: true }).catch((cause: Error) => {
      throw new StorageError(
        `${path} is no longer listed, but some of its files are still in ${hidden}: ${cause.message}`,
        "Mend that, then run `msbsnap reindex` to delete them.",
        { cause },
      );
    });
  }
}

/** The retired folders in `parent`, and the staging folders that dead processes left there. Each is held while in use. */
export async function* leftoversIn(parent: string): AsyncGenerator<string> {
  for (const name of await readdir(parent).catch(() => [])) {
    const path = join(parent, name);
    if (name.startsWith(RETIRED_PREFIX)) yield path;
    const fd = name.startsWith(PREFIX) ? claimAbandoned(path) : null;
    if (fd === null) continue;
    try {
      yield path;
    } finally {
      closeSync(fd);
    }
  }
}

async function sweep(parent: string): Promise<void> {
  // What cannot be deleted is another user's, or is being deleted by another process.
  for await (const path of leftoversIn(parent)) await rm(path, { recursive: true, force: true }).catch(() => {});
}

function claimAbandoned(path: string): number | null {
  try {
    return mayBeAnotherHosts(path) ? null : claim(path);
  } catch {
    // Another user's, or already gone.
    return null;
  }
}

function mayBeAnotherHosts(path: string): boolean {
  return SHARED_FILESYSTEMS.has(statfsSync(path).type) && Date.now() - statSync(path).mtimeMs < DAY_MS;
}

function claim(path: string): number | null {
  const fd = openSync(path, constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW);
  if (tryFlock(fd, "exclusive") && existsSync(path)) return fd;
  closeSync(fd);
  return null;
}
