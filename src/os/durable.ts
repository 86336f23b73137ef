import { closeSync, constants, existsSync, fsync, mkdirSync, open, openSync } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { hasCode } from "../errors.js";
import { handOver } from "./owner.js";
import { syncData, writeFully } from "./write.js";

export const PRIVATE_FILE = 0o600;
export const PRIVATE_FOLDER = 0o700;
/** Small work is over by then, and needs only its last sync. */
const FIRST_SYNC_MS = 40;
const SYNC_PAUSE_MS = 5;

// Only the sync itself waits for the device. The trip to another thread would cost more than the calls around it.
const sync = promisify(fsync);

export async function syncFolder(path: string): Promise<void> {
  const fd = openSync(path, "r");
  try {
    await sync(fd);
  } catch (error) {
    // Some network and shared filesystems have no such call for a folder.
    if (!hasCode(error, "EINVAL", "ENOTSUP")) throw error;
  } finally {
    closeSync(fd);
  }
}

/**
 * Like `mkdir -p`, but private and durable. Gives the folders that it made, deepest first.
 * Not Node's own recursion, which reports a full disk as ENOENT.
 */
export async function makeFolders(path: string): Promise<string[]> {
  if (existsSync(path)) return [];
  const made = await makeFolders(dirname(path));
  try {
    await mkdir(path, PRIVATE_FOLDER);
    handOver(path);
    made.unshift(path);
  } catch (error) {
    if (!hasCode(error, "EEXIST")) throw error;
  }
  await syncFolder(dirname(path));
  return made;
}

/** Like `mkdir -p`, but private. For what need not outlast a crash. */
export function ensureFolder(path: string): void {
  const first = mkdirSync(path, { recursive: true, mode: PRIVATE_FOLDER });
  if (first !== undefined) handOver(first);
}

/** Opens a private file that is changed in place, and never through a link. It and its folders are made if missing. */
export function openPrivate(path: string): number {
  ensureFolder(dirname(path));
  const fd = openSync(path, constants.O_RDWR | constants.O_CREAT | constants.O_NOFOLLOW, PRIVATE_FILE);
  handOver(path);
  return fd;
}

/** Makes an empty private file and its folders, for another library to open. A file that is there is left alone. */
export function ensureFile(path: string): void {
  if (!existsSync(path)) closeSync(openPrivate(path));
}

/** Writes a new private file, and has it on the device before returning. */
export async function writeSynced(path: string, content: string | Uint8Array): Promise<void> {
  const fd = await promisify(open)(path, "wx", PRIVATE_FILE);
  try {
    handOver(path);
    writeFully(fd, typeof content === "string" ? Buffer.from(content) : content, 0);
    await sync(fd);
  } finally {
    closeSync(fd);
  }
}

/**
 * Runs `write`, and has the file on the device before returning. Syncing all along keeps the device busy from the start,
 * so that little is left to wait for at the end. Where writes bypass the cache, it would only get in their way.
 */
export async function whileSyncing<Result>(
  file: { readonly fd: number },
  write: () => Promise<Result>,
  isDirect = false,
): Promise<Result> {
  let writing = true;
  let syncing: Promise<void> | undefined;
  const syncAgain = (): void => {
    syncing = syncData(file.fd).then(() => void (writing && (timer = setTimeout(syncAgain, SYNC_PAUSE_MS))));
    // A failure is kept, to be reported: the kernel tells of a lost write only once.
    syncing.catch(() => {});
  };
  let timer = isDirect ? undefined : setTimeout(syncAgain, FIRST_SYNC_MS);
  const result = await write().finally(() => {
    writing = false;
    clearTimeout(timer);
  });
  await syncing;
  await sync(file.fd);
  return result;
}

/** Gives a finished, synced file or folder its name. A folder never replaces one that has content. */
export async function publish(staged: string, path: string): Promise<void> {
  handOver(staged);
  await rename(staged, path);
  await syncFolder(dirname(path));
}
