// What has to hold before a snapshot is removed or replaced.
import { closeSync, constants, openSync } from "node:fs";
import { join } from "node:path";
import { conditionOf, foreignFiles, type StoredSnapshot, titleOf } from "../artifact/directory.js";
import { DESCRIPTOR_FILE, LAYERS_FOLDER, PAYLOAD_FILE } from "../artifact/file-names.js";
import { ForeignFilesError, SnapshotHasChildrenError, SnapshotPinnedError } from "../errors.js";
import { type Catalog, identitiesOf } from "../index/catalog.js";
import { canonicalPath, isInStore } from "../index/outside.js";
import type { Home } from "../msb/home.js";
import { checkRemovable } from "../os/refusals.js";
import { statOf } from "../os/stamp.js";
import { tryFlock } from "../os/system.js";
import { SnapshotInUseError } from "./errors.js";

const NAMES_IN_A_MESSAGE = 10;

/** Not even `force` passes this. What cannot be read or is too new may be whole, pinned, or more than it seems. */
export function checkDeletable(home: Home, artifact: StoredSnapshot): void {
  if (artifact.facts.pinned) {
    const title = titleOf(artifact);
    throw new SnapshotPinnedError(`Snapshot ${title} is pinned`, `Run \`msbsnap unpin ${title}\` first.`);
  }
  if (artifact.fault && conditionOf(artifact.fault) !== "damaged") throw artifact.fault;
  checkOwnFiles(home, artifact);
}

/** A folder is deleted only when all that it holds is verifiably one snapshot's. */
export function checkOwnFiles(home: Home, artifact: StoredSnapshot): void {
  const { path, descriptor } = artifact;
  checkRemovable(path);
  const hasDisk = statOf(join(path, PAYLOAD_FILE)) ?? statOf(join(path, LAYERS_FOLDER));
  if (!descriptor && !hasDisk && !isInStore(home, canonicalPath(home, path))) {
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
export function checkChildless(home: Home, catalog: Catalog, artifact: StoredSnapshot, hint: string): void {
  const path = canonicalPath(home, artifact.path);
  const isCopy = (other: StoredSnapshot): boolean => other.path !== path && !other.fault && !isLinkTo(other.path, path);
  const children = catalog.childrenOf(artifact);
  if (children.length === 0 || identitiesOf(artifact).every((identity) => catalog.withIdentity(identity).some(isCopy)))
    return;
  throw new SnapshotHasChildrenError(
    `Snapshot ${titleOf(artifact)} is the parent of ${listed(children.map(titleOf))}`,
    hint,
  );
}

/**
 * Later releases of msb hold a shared lock on a descriptor while they use the snapshot's path.
 * Our own readers need none: they hold the files themselves open.
 */
export async function whileUnread<Result>(
  snapshot: StoredSnapshot | null,
  work: () => Promise<Result>,
): Promise<Result> {
  const file = snapshot && join(snapshot.path, DESCRIPTOR_FILE);
  if (!snapshot || !file || !statOf(file)?.isFile()) return work();
  const fd = openSync(file, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    if (tryFlock(fd, "exclusive")) return await work();
  } finally {
    closeSync(fd);
  }
  throw new SnapshotInUseError(`Snapshot ${titleOf(snapshot)} is in use by msb`, "Try again when that has finished.");
}

function isLinkTo(link: string, path: string): boolean {
  return statOf(`${link}/.`)?.ino === statOf(path)?.ino;
}

function listed(names: readonly string[]): string {
  const more = names.length - NAMES_IN_A_MESSAGE;
  return names.slice(0, NAMES_IN_A_MESSAGE).join(", ") + (more > 0 ? ` and ${more} more` : "");
}
