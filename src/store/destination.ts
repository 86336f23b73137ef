// Where a new snapshot goes, and the step that puts it there: a folder in 0.6, and a member of a group in 0.7.
import { link, rename } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { hexOf } from "../artifact/digest.js";
import { readArtifact, type SoundSnapshot, type StoredSnapshot, titleOf } from "../artifact/directory.js";
import { GROUP_FILE, GROUP_LOCK_FILE, MEMBER_NAME_FILE } from "../artifact/file-names.js";
import { groupHead, groupText, isGroup, memberNameText } from "../artifact/group.js";
import { checkGeneration, checkGroupName, checkNewName } from "../artifact/names.js";
import { hasCode, InvalidArgumentError, SnapshotAlreadyExistsError, SourceChangedError } from "../errors.js";
import { type Change, inStepWithMsb } from "../index/msb-index.js";
import { Lookup } from "../index/lookup.js";
import { canonicalPath, forget, remember } from "../index/outside.js";
import { generationOf } from "../msb/generation.js";
import type { Home } from "../msb/home.js";
import { syncFolder, writeSynced } from "../os/durable.js";
import type { Staging } from "../os/staging.js";
import { statOf } from "../os/stamp.js";
import { ancestorsIn, holdsOnly, membersOf, withGroupLocks, writeHead } from "./groups.js";
import { checkChildless, checkDeletable, whileUnread } from "./guards.js";
import { alreadyExists, moveInto, occupantOf, replaceSmallFile, stageFolder } from "./publish.js";
import type { GroupOptions, MsbGeneration } from "./types.js";

export interface Destination extends Pick<GroupOptions, "group" | "setHead"> {
  readonly folder: string;
  /** The hex digits of its digest, for a snapshot with no name. */
  readonly name: string;
  readonly generation: MsbGeneration;
}

/** The generation to write: the one asked for, or else the home's. Null if nothing says. */
export function generationFor(home: Home, { msb, group }: GroupOptions): MsbGeneration | null {
  checkGeneration(msb);
  if (group !== undefined) checkGroupName(group);
  const generation = msb ?? knownGeneration(home);
  if (group === undefined) return generation;
  if (generation !== "0.6") return "0.7";
  throw new InvalidArgumentError("msb 0.6 has no groups", "Leave --group out, or give --msb 0.7.");
}

/** A broken database must not keep anyone from their snapshots. The step that updates msb's index reports it. */
function knownGeneration(home: Home): MsbGeneration | null {
  try {
    return generationOf(home);
  } catch (error) {
    if (hasCode(error, "storage", "unsupported")) return null;
    throw error;
  }
}

export function checkDestination({ name, group, generation }: Destination): void {
  checkNewName(name);
  if (generation === "0.7") checkGroupName(group ?? name);
}

/** The snapshot that has the name, or null if it is free. Anything else in the way is an error. */
export function occupantAt({ folder, name, group, generation }: Destination): StoredSnapshot | null {
  const path = join(folder, group ?? name);
  if (!isGroup(path)) {
    const occupant = occupantOf(path);
    if (!occupant || group === undefined) return occupant;
    throw new SnapshotAlreadyExistsError(`${path} is a snapshot of its own, not a group`, "Choose another group.");
  }
  const members = membersOf(path);
  // A nameless one that cannot be read is known only by a group of its own.
  const nameOf = ({ group: its, descriptor }: StoredSnapshot): string | undefined =>
    its?.member ?? (descriptor ? hexOf(descriptor.digest) : its?.name.match(/^[0-9a-f]{64}$/)?.[0]);
  const named = members.find((each) => nameOf(each) === name) ?? null;
  if (group !== undefined || (generation === "0.7" ? named || members.length === 0 : holdsOnly(path, named?.path)))
    return named;
  throw new SnapshotAlreadyExistsError(
    `${path} is a group of other snapshots`,
    `Choose another name, or add it to that group with --group ${name}.`,
  );
}

/** The snapshot that the name would lose, if any. It may be asked early, and must be asked under the store's lock. */
export async function replaceable(
  home: Home,
  to: Destination,
  force: boolean | undefined,
  hint: string,
): Promise<StoredSnapshot | null> {
  const occupant = occupantAt(to);
  if (!occupant) return null;
  if (!force) throw alreadyExists(occupant.path, hint);
  checkDeletable(home, occupant);
  const relatives = await new Lookup(home, "update").find({ relativesOf: [occupant] });
  checkChildless(home, relatives, occupant, "Remove those first, or choose another name.");
  return occupant;
}

/** A member's folder is named for its id, so a group holds each id once. */
export function checkIdIsFree(to: Destination, id: string, replaced: StoredSnapshot | null): void {
  const path = join(to.folder, to.group ?? to.name, id);
  if (to.generation !== "0.7" || !statOf(path) || (replaced?.group && basename(replaced.path) === id)) return;
  const other = readArtifact(path);
  throw new SnapshotAlreadyExistsError(
    `That group has the id ${id} already, as ${other ? titleOf(other) : path}`,
    "Choose another group, or remove that one first.",
  );
}

/** A change that has been decided on and not yet made. */
export interface Pending {
  /** For msb's index. */
  readonly changes: readonly Change[];
  readonly apply: () => Promise<StoredSnapshot>;
}

/** Gives a sealed folder in `staging` its place. `replaced` ends up in `staging`. The caller holds the store's lock. */
export async function publishSnapshot(
  ...what: Parameters<typeof publication>
): Promise<StoredSnapshot & { readonly notes: readonly string[] }> {
  const { changes, apply } = publication(...what);
  const { result, notes } = await inStepWithMsb(what[0], changes, apply);
  return { ...result, notes };
}

export function publication(
  home: Home,
  staged: string,
  to: Destination,
  replaced: StoredSnapshot | null,
  staging: Staging,
  hint: string,
  signal?: AbortSignal,
): Pending {
  const { id, digest } = (readArtifact(staged) as SoundSnapshot).descriptor;
  const top = join(to.folder, to.group ?? to.name);
  const path = to.generation === "0.7" ? join(top, id) : top;
  const job = { staged, path, name: to.name === hexOf(digest) ? null : to.name, replaced, staging, hint };
  const publish = async (): Promise<StoredSnapshot> => {
    await remember(home, [path], top);
    if (to.generation === "0.6") await moveInto(staged, top, replaced !== null || isGroup(top), hint);
    else if (isGroup(top) && !(replaced && holdsOnly(top, replaced.path))) await joinGroup(job, to);
    else await foundGroup(job);
    return readArtifact(path) as StoredSnapshot;
  };
  const checked = (): Promise<StoredSnapshot> => {
    // The store's lock does not hold msb back.
    const now = occupantAt(to);
    if (now && !replaced) throw alreadyExists(now.path, hint);
    if (replaced && !(now && canonicalPath(home, now.path) === canonicalPath(home, replaced.path)))
      throw new SourceChangedError(`${top} was changed by another program meanwhile`, "Try again.");
    checkIdIsFree(to, id, replaced);
    return whileUnread(replaced, publish);
  };
  const gone = replaced && canonicalPath(home, replaced.path) !== canonicalPath(home, path) ? [replaced.path] : [];
  return {
    changes: [{ path, from: staged, member: job.name }, ...gone.map((old) => ({ path: old }))],
    async apply() {
      const grouped = to.generation === "0.7" || isGroup(top);
      const made = await (grouped ? withGroupLocks(top, signal, checked) : whileUnread(replaced, publish));
      for (const old of gone) await forget(home, canonicalPath(home, old));
      return made;
    },
  };
}

interface NewMember {
  readonly staged: string;
  readonly path: string;
  readonly name: string | null;
  readonly replaced: StoredSnapshot | null;
  readonly staging: Staging;
  readonly hint: string;
}

/** The whole group appears, or changes places with what was there, in one step. */
async function foundGroup({ staged, path, name, replaced, staging, hint }: NewMember): Promise<void> {
  const [group, built] = [dirname(path), await stageFolder(staging)];
  const lock = join(built, GROUP_LOCK_FILE);
  await Promise.all([
    nameStaged(staged, name),
    writeSynced(join(built, GROUP_FILE), groupText(basename(path))),
    // The same file, since msb may be waiting for it.
    isGroup(group) ? link(join(group, GROUP_LOCK_FILE), lock) : writeSynced(lock, ""),
  ]);
  await rename(staged, join(built, basename(path)));
  await syncFolder(built);
  await moveInto(built, group, replaced !== null, hint);
}

async function joinGroup({ staged, path, name, replaced, staging, hint }: NewMember, to: Destination): Promise<void> {
  const group = dirname(path);
  const head = groupHead(group);
  const leaving = replaced && join(group, basename(replaced.path));
  // msb refuses a group in which two members have one name, so that passes on last.
  const takesNameLast = leaving !== null && leaving !== path;
  if (!takesNameLast) await nameStaged(staged, name);
  await moveInto(staged, path, leaving === path, hint);
  const descends = (): boolean =>
    ancestorsIn(group, readArtifact(path) as StoredSnapshot).some((ancestor) => ancestor.path === head);
  if (to.setHead || to.group === undefined || head === null || head === leaving || !statOf(head) || descends())
    await writeHead(group, path);
  if (!takesNameLast) return;
  await rename(leaving, staging.newPath());
  await syncFolder(group);
  if (name !== null) await replaceSmallFile(path, MEMBER_NAME_FILE, memberNameText(name));
}

async function nameStaged(staged: string, name: string | null): Promise<void> {
  if (name === null) return;
  await writeSynced(join(staged, MEMBER_NAME_FILE), memberNameText(name));
  await syncFolder(staged);
}
