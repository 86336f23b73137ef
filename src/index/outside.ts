// Snapshots outside the home's snapshots folder. Each is remembered by a link, which outlives the index.
import { existsSync, readlinkSync, realpathSync } from "node:fs";
import { rm, symlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { hexOf, sha256Of } from "../artifact/digest.js";
import { groupOf, isGroup } from "../artifact/group.js";
import { makeFolders, syncFolder } from "../os/durable.js";
import { visibleIn } from "../os/folder.js";
import { handOver } from "../os/owner.js";
import { statOf } from "../os/stamp.js";
import { hasCode } from "../errors.js";
import { queryMsb } from "../msb/database.js";
import type { Home } from "../msb/home.js";

/** The one spelling of an artifact's path, whichever links lead to its parent. Paths in the home keep the home's spelling. */
export function canonicalPath(home: Home, path: string): string {
  if (dirname(path) === home.snapshots) return path;
  const real = join(realFolder(dirname(path)), basename(path));
  const store = realFolder(home.snapshots);
  return real.startsWith(`${store}/`) ? home.snapshots + real.slice(store.length) : real;
}

/** Where an artifact's files really are, in the spelling of `canonicalPath`. That is its own path unless a link leads there. */
export function realPathOf(home: Home, path: string): string {
  return canonicalPath(home, statOf(path)?.isSymbolicLink() ? realFolder(path) : path);
}

export function isInStore(home: Home, path: string): boolean {
  return dirname(groupOf(path) ?? path) === home.snapshots;
}

/**
 * Call before publishing: a link to nothing is harmless, and a snapshot with no link would not be listed.
 * `group` is the folder that they will be members of, which may not be there yet.
 */
export async function remember(home: Home, paths: readonly string[], group?: string): Promise<void> {
  if (group && !isGroup(group) && isInStore(home, canonicalPath(home, group))) return;
  const outside = paths.map((path) => canonicalPath(home, path)).filter((path) => !isInStore(home, path));
  if (outside.length === 0) return;
  await makeFolders(linksFolder(home));
  for (const path of outside) {
    await symlink(path, linkFor(home, path)).catch((error: unknown) => {
      if (!hasCode(error, "EEXIST")) throw error;
    });
    handOver(linkFor(home, path));
  }
  await syncFolder(linksFolder(home));
}

export async function forget(home: Home, path: string): Promise<void> {
  if (!isInStore(home, path)) await rm(linkFor(home, path), { force: true });
}

export function rememberedPaths(home: Home): string[] {
  return visibleIn(linksFolder(home)).flatMap((link) => {
    try {
      return readlinkSync(link);
    } catch {
      // Forgotten just now by another process.
      return [];
    }
  });
}

/** What msb itself made with `--dest-dir`. A relative path there means nothing without the folder that msb ran in. */
export function pathsKnownToMsb(home: Home): string[] {
  const select =
    "SELECT artifact_path FROM snapshot_index WHERE artifact_path LIKE '/%' AND instr(artifact_path, ?) <> 1";
  try {
    return (
      queryMsb(home, (database) => database.prepare<[string], string>(select).pluck().all(`${home.snapshots}/`)) ?? []
    );
  } catch (error) {
    if (hasCode(error, "EMFILE", "ENFILE", "unsupported")) throw error;
    // Managing snapshots does not depend on msb's database.
    return [];
  }
}

function realFolder(path: string): string {
  return existsSync(path) ? realpathSync.native(path) : path;
}

function linksFolder(home: Home): string {
  return join(home.state, "places");
}

function linkFor(home: Home, path: string): string {
  return join(linksFolder(home), hexOf(sha256Of(path)).slice(0, 32));
}
