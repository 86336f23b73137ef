import { existsSync } from "node:fs";
import { mkdir, open, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { hasCode } from "../errors.js";

export const PRIVATE_FILE = 0o600;
export const PRIVATE_FOLDER = 0o700;

export async function syncFolder(path: string): Promise<void> {
  const folder = await open(path, "r");
  try {
    await folder.sync();
  } finally {
    await folder.close();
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
    made.unshift(path);
  } catch (error) {
    if (!hasCode(error, "EEXIST")) throw error;
  }
  await syncFolder(dirname(path));
  return made;
}

/** Writes a new private file, and has it on the device before returning. */
export async function writeSynced(path: string, content: string | Uint8Array): Promise<void> {
  await writeFile(path, content, { flag: "wx", mode: PRIVATE_FILE, flush: true });
}

/** Gives a finished, synced file or folder its name. A folder never replaces one that has content. */
export async function publish(staged: string, path: string): Promise<void> {
  await rename(staged, path);
  await syncFolder(dirname(path));
}
