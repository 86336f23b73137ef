import { close, closeSync, constants, existsSync, mkdtempSync, openSync, statfsSync, statSync } from "node:fs";
import { readdir, rm, rmdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { hasCode } from "../errors.js";
import { ensureFolder, makeFolders, publish, syncFolder, writeSynced } from "./durable.js";
import { handOver } from "./owner.js";
import { tooLarge } from "./refusals.js";
import { statOf } from "./stamp.js";
import { tryFlock } from "./system.js";

const PREFIX = ".msbsnap-staging-";
export const WORK_FOLDER = ".msbsnap-work";
export const RETIRED_PREFIX = ".msbsnap-removed-";
/** NFS, SMB, CIFS, 9p, Ceph and FUSE, where a lock on a folder may be seen only by its own host. */
const SHARED_FILESYSTEMS = new Set([0x6969, 0xfe534d42, 0xff534d42, 0x01021997, 0x00c36400, 0x65735546]);
const DAY_MS = 86_400_000;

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
        const workFolder = workFolderIn(parent);
        if (options.sweep) await sweep(workFolder);
        const path = mkdtempSync(join(workFolder, PREFIX));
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

/**
 * Where the unfinished work for `parent` lies. A crowded folder has a subfolder for it, so that finding leftovers
 * does not read every name, and so that the folder itself changes only when a finished thing comes or goes.
 */
export function workFolderIn(parent: string): string {
  const path = join(parent, WORK_FOLDER);
  const stats = existsSync(path) ? statOf(path) : undefined;
  return stats?.isDirectory() && stats.uid === process.geteuid?.() ? path : parent;
}

/** Whether `parent` has one now that this user can use. */
export function makeWorkFolder(parent: string): boolean {
  try {
    ensureFolder(join(parent, WORK_FOLDER));
  } catch {
    // It is read-only or full, and does without.
  }
  return workFolderIn(parent) !== parent;
}

/** The retired folders in `parent`, and the staging folders that dead processes left there. Each is held while in use. */
export async function* leftoversIn(parent: string): AsyncGenerator<string> {
  for (const name of await readdir(parent).catch(() => [])) {
    const path = join(parent, name);
    // By its whole shape, since this may be a user's folder.
    if (name.startsWith(RETIRED_PREFIX) && /^[0-9a-f-]{36}$/.test(name.slice(RETIRED_PREFIX.length))) yield path;
    const fd = name.startsWith(PREFIX) ? claimAbandoned(path) : null;
    if (fd === null) continue;
    try {
      yield path;
    } finally {
      closeSync(fd);
    }
  }
}

/** Deletes the leftovers in `parent`. What cannot be deleted is another user's, or is being deleted by another process. */
export async function sweep(parent: string): Promise<void> {
  let synced: Promise<void> | undefined;
  for await (const path of leftoversIn(parent)) {
    try {
      // Its removal may not be on the device yet, and a power cut would bring back half of it.
      if (basename(path).startsWith(RETIRED_PREFIX)) await (synced ??= syncFolder(parent));
      await rm(path, { recursive: true, force: true });
    } catch {
      continue;
    }
  }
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
