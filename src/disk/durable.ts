import { mkdir, open, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";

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

/** Like `mkdir -p`, but private and durable. Gives the folders that it made, deepest first. */
export async function makeFolders(path: string): Promise<string[]> {
  const first = await mkdir(path, { recursive: true, mode: PRIVATE_FOLDER });
  const made: string[] = [];
  for (let folder = path; first !== undefined && folder.length >= first.length; folder = dirname(folder))
    made.push(folder);
  await Promise.all(made.map((folder) => syncFolder(dirname(folder))));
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
