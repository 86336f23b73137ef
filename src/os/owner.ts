// What root makes in a user's home belongs to that user, or one command under sudo would lock them out of it.
import { closeSync, constants, fstatSync, openSync, readdirSync, type Stats, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { changeOwner, withEntry } from "./system.js";

const homeFolders = new Set<string>();

/** Nothing outside these folders is given away: root's archive in another user's folder stays private. */
export function registerHome(folders: readonly string[]): void {
  if (process.geteuid?.() === 0) for (const folder of folders) homeFolders.add(`${folder}/`);
}

/**
 * Gives a new file, link or folder, with all that is in it, to the owner of the folder that holds it.
 * That user can swap any part of the path meanwhile, so each step goes from one descriptor to the next.
 */
export function handOver(path: string): void {
  const inside = `${path}/`;
  if (![...homeFolders].some((folder) => inside.startsWith(folder) || folder.startsWith(inside))) return;
  try {
    if (statSync(dirname(path)).uid === 0) return;
    const parent = openSync(dirname(path), constants.O_RDONLY | constants.O_DIRECTORY);
    try {
      const owner = fstatSync(parent);
      if (owner.uid !== 0) give(parent, path, owner);
    } finally {
      closeSync(parent);
    }
  } catch {
    // Some filesystems have no owners to change. `doctor` lists what has the wrong one.
  }
}

function give(parent: number, path: string, owner: Stats): void {
  withEntry(parent, basename(path), (fd) => {
    const stats = fstatSync(fd);
    // A file with a second name may be one of root's own, linked here.
    if (stats.uid === 0 && (stats.isDirectory() || stats.nlink === 1)) changeOwner(fd, owner.uid, owner.gid);
    else if (stats.uid !== owner.uid) return;
    if (stats.isDirectory()) for (const name of readdirSync(path)) give(fd, join(path, name), owner);
  });
}
