// The steps that change which snapshots exist, and the guards before them.
import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { type Artifact, entriesOf, foreignFiles, readArtifact, type Summary } from "../../artifact/directory.js";
import { DESCRIPTOR_FILE, LAYERS_FOLDER, ORIGIN_FILE, PAYLOAD_FILE } from "../../artifact/file-names.js";
import type { Manifest } from "../../artifact/manifest.js";
import type { Origin } from "../../artifact/origin.js";
import { PRIVATE_FOLDER, publish, syncFolder, writeSynced } from "../../disk/durable.js";
import { withLock } from "../../disk/lock.js";
import type { Staging } from "../../disk/staging.js";
import { stampOf, statOf } from "../../disk/stamp.js";
import { exchange } from "../../disk/system.js";
import {
  ForeignFilesError,
  hasCode,
  SnapshotAlreadyExistsError,
  SnapshotHasChildrenError,
  UnsupportedError,
} from "../../errors.js";
import { type Catalog, identitiesOf } from "../../index/catalog.js";
import { canonicalPath, isInStore, remember } from "../../index/places.js";
import type { Home } from "../../msb/home.js";
import { titleOf } from "../record.js";

const NAMES_IN_A_MESSAGE = 10;

/** Held from deciding that a snapshot may go, or that a parent exists, until the rename that acts on it. */
export function withStoreLock<Result>(
  home: Home,
  signal: AbortSignal | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  return withLock(home.root, work, { folder: true, signal });
}

export async function stageFolder(staging: Staging): Promise<string> {
  const folder = staging.newPath();
  await mkdir(folder, PRIVATE_FOLDER);
  return folder;
}

/** Completes a staged folder whose disk is already synced. */
export async function seal(folder: string, manifest: Manifest, origin: Origin | null = null): Promise<void> {
  if (origin) await writeSynced(join(folder, ORIGIN_FILE), JSON.stringify(origin));
  await writeSynced(join(folder, DESCRIPTOR_FILE), manifest.text);
  await syncFolder(folder);
}

/** The snapshot at `path`, or null if the path is free. Anything else there is an error. */
export function occupantOf(path: string): Artifact | null {
  const stats = statOf(path);
  if (!stats) return null;
  const artifact = readArtifact(path);
  if (artifact) return artifact;
  // Another process removed or replaced what was there.
  if (stampOf(statOf(path)) !== stampOf(stats)) return occupantOf(path);
  if (stats.isDirectory() && entriesOf(path).length === 0) return null;
  throw new ForeignFilesError(`${path} exists and is not a snapshot`, "Choose another name, or move it away.");
}

/** Gives a sealed folder its name. With `replace`, what was there ends up in the staged folder's place. */
export async function install(home: Home, staged: string, path: string, replace: boolean, hint: string): Promise<void> {
  await remember(home, [path]);
  if (replace) {
    if (exchange(staged, path)) return syncFolder(dirname(path));
    throw new UnsupportedError(
      `The filesystem of ${path} cannot swap two folders in one step`,
      "Use another name, or remove the old snapshot first.",
    );
  }
  await publish(staged, path).catch((error: unknown) => {
    throw hasCode(error, "ENOTEMPTY", "EEXIST") ? alreadyExists(path, hint) : error;
  });
}

export function alreadyExists(path: string, hint: string): SnapshotAlreadyExistsError {
  return new SnapshotAlreadyExistsError(`A different snapshot already exists at ${path}`, hint);
}

/** A folder is deleted only when all that it holds is verifiably one snapshot's. */
export function checkDeletable(home: Home, artifact: Summary): void {
  const { path, manifest } = artifact;
  const hasDisk = statOf(join(path, PAYLOAD_FILE)) ?? statOf(join(path, LAYERS_FOLDER));
  if (!manifest && !hasDisk && !isInStore(home, canonicalPath(home, path))) {
    throw new ForeignFilesError(
      `${path} has no valid descriptor and no disk`,
      "If it is a snapshot, delete it by hand.",
    );
  }
  const foreign = foreignFiles(artifact);
  if (foreign.length === 0) return;
  throw new ForeignFilesError(
    `${path} holds files that are not the snapshot's: ${listed(foreign)}`,
    "Move them out, then try again.",
  );
}

/** One guard for removing and for replacing. Another sound copy keeps the children's chain whole. */
export function checkChildless(home: Home, catalog: Catalog, artifact: Summary, hint: string): void {
  const path = canonicalPath(home, artifact.path);
  const isCopy = (other: Summary): boolean => other.path !== path && !other.fault && !isLinkTo(other.path, path);
  const children = catalog.childrenOf(artifact);
  if (children.length === 0 || identitiesOf(artifact).every((identity) => catalog.withIdentity(identity).some(isCopy)))
    return;
  throw new SnapshotHasChildrenError(
    `Snapshot ${titleOf(artifact)} is the parent of ${listed(children.map(titleOf))}`,
    hint,
  );
}

function isLinkTo(link: string, path: string): boolean {
  return statOf(`${link}/.`)?.ino === statOf(path)?.ino;
}

function listed(names: readonly string[]): string {
  const more = names.length - NAMES_IN_A_MESSAGE;
  return names.slice(0, NAMES_IN_A_MESSAGE).join(", ") + (more > 0 ? ` and ${more} more` : "");
}
