// What is made in a setgid folder is open to that group as far as the folder is. Anywhere else it is private.
import { existsSync, statSync } from "node:fs";
import { chmod, mkdir, rename } from "node:fs/promises";
import { dirname } from "node:path";
import { makeFolders, PRIVATE_FILE, PRIVATE_FOLDER, syncFolder } from "../../../os/durable.js";
import { withStaging } from "../../../os/staging.js";

const [SETGID, STICKY, GROUP, GROUP_READ] = [0o2000, 0o1000, 0o070, 0o040];

function sharedBitsOf(folder: string): number {
  const { mode } = statSync(folder);
  return mode & SETGID ? mode & (SETGID | STICKY | GROUP) : 0;
}

/** No file is changed in place, so the group never needs to write to one. */
export function fileModeIn(folder: string): number {
  return PRIVATE_FILE | (sharedBitsOf(folder) & GROUP_READ);
}

/** Like `mkdir -p`, and durable. */
export async function makeSharedFolders(path: string): Promise<void> {
  if (existsSync(path)) return;
  const parent = dirname(path);
  await makeSharedFolders(parent);
  const shared = sharedBitsOf(parent);
  if (shared === 0) return void (await makeFolders(path));
  // It has its mode before its name, so that a crash leaves no folder that shuts the group out.
  await withStaging(parent, async (staging) => {
    const staged = staging.newPath();
    await mkdir(staged);
    await chmod(staged, PRIVATE_FOLDER | shared);
    await rename(staged, path).catch((error: unknown) => (existsSync(path) ? undefined : Promise.reject(error)));
    await syncFolder(parent);
  });
}
