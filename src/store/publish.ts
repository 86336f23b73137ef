// The steps that change which snapshots exist.
import { realpathSync } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { type Descriptor, filesOf } from "../artifact/descriptor.js";
import { readArtifact, type StoredSnapshot } from "../artifact/directory.js";
import { type Facts, factsText, NO_FACTS } from "../artifact/facts.js";
import { FACTS_FILE } from "../artifact/file-names.js";
import { smallFilesOf } from "../artifact/formats/formats.js";
import { volumeFoldersOf } from "../artifact/formats/volumes.js";
import { ForeignFilesError, hasCode, SnapshotAlreadyExistsError, UnsupportedError } from "../errors.js";
import { asLockHolder } from "../index/evidence.js";
import type { Home } from "../msb/home.js";
import { makeFolders, PRIVATE_FOLDER, publish, syncFolder, writeSynced } from "../os/durable.js";
import { entriesOf } from "../os/folder.js";
import { withLock } from "../os/lock.js";
import { ownChange } from "../os/own-changes.js";
import { handOver } from "../os/owner.js";
import { type Staging, withStaging } from "../os/staging.js";
import { stampOf, statOf } from "../os/stamp.js";
import { exchange } from "../os/system.js";

/** Held from deciding that a snapshot may go, or that a parent exists, until the rename that acts on it. */
export function withStoreLock<Result>(
  home: Home,
  signal: AbortSignal | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  return withLock(home.root, () => asLockHolder(home, work), { folder: true, signal });
}

export async function stageFolder(staging: Staging): Promise<string> {
  const folder = staging.newPath();
  await mkdir(folder, PRIVATE_FOLDER);
  handOver(folder);
  return folder;
}

/** Completes a staged folder whose large files are already synced. */
export async function seal(folder: string, descriptor: Descriptor, known: Partial<Facts>): Promise<void> {
  const facts = { ...NO_FACTS, arrivedAt: new Date().toISOString(), ...known };
  await writeSynced(join(folder, FACTS_FILE), factsText(descriptor.digest, facts));
  for (const [file, text] of smallFilesOf(descriptor)) await writeSynced(join(folder, file), text);
  for (const needed of volumeFoldersOf(descriptor)) await makeFolders(join(folder, needed));
  const folders = filesOf(descriptor).map(({ file }) => dirname(join(folder, file)));
  await Promise.all([...new Set([folder, ...folders])].map(syncFolder));
}

/** The caller holds the store's lock, and read `snapshot` under it. */
export function changeFacts({ path, descriptor, facts }: StoredSnapshot, change: Partial<Facts>): Promise<void> {
  return replaceSmallFile(path, FACTS_FILE, factsText(descriptor?.digest ?? null, { ...facts, ...change }));
}

export function replaceSmallFile(snapshotPath: string, file: string, text: string): Promise<void> {
  const folder = realpathSync.native(snapshotPath);
  // Staged outside the folder, where a leftover would be a foreign file.
  return withStaging(dirname(folder), async (staging) => {
    const staged = staging.newPath();
    await writeSynced(staged, text);
    await publish(staged, join(folder, file));
  });
}

/** For a snapshot that was loaded again: prune counts it as having come now. The caller holds the store's lock. */
export async function noteArrival({ path }: Pick<StoredSnapshot, "path">): Promise<void> {
  const snapshot = readArtifact(path);
  if (snapshot && !snapshot.fault) await changeFacts(snapshot, { arrivedAt: new Date().toISOString() });
}

/** The snapshot at `path`, or null if the path is free. Anything else there is an error. */
export function occupantOf(path: string): StoredSnapshot | null {
  const stats = statOf(path);
  if (!stats) return null;
  const artifact = readArtifact(path);
  if (artifact) return artifact;
  // Another process removed or replaced what was there.
  if (stampOf(statOf(path)) !== stampOf(stats)) return occupantOf(path);
  if (stats.isDirectory() && entriesOf(path).length === 0) return null;
  throw new ForeignFilesError(`${path} exists and is not a snapshot`, "Choose another name, or move it away.");
}

/** With `replace`, what was there ends up in the staged folder's place. */
export async function moveInto(staged: string, path: string, replace: boolean, hint: string): Promise<void> {
  handOver(staged);
  if (replace) {
    if (await ownChange(path, () => exchange(staged, path))) return syncFolder(dirname(path));
    throw new UnsupportedError(
      `The filesystem of ${path} cannot swap two folders in one step`,
      "Use another name, or remove the old snapshot first.",
    );
  }
  await ownChange(path, () => rename(staged, path)).catch((error: unknown) => {
    throw hasCode(error, "ENOTEMPTY", "EEXIST") ? alreadyExists(path, hint) : error;
  });
  await syncFolder(dirname(path));
}

export function alreadyExists(path: string, hint: string): SnapshotAlreadyExistsError {
  return new SnapshotAlreadyExistsError(`A different snapshot already exists at ${path}`, hint);
}
