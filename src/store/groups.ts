// Changing a group of msb 0.7. A member is whole before the head names it, and the head has left it before it goes.
import { basename, dirname, join } from "node:path";
import { readArtifact, type StoredSnapshot } from "../artifact/directory.js";
import { GROUP_FILE, GROUP_LOCK_FILE, GROUPS_LOCK_FILE, isFinderFile, SNAPSHOT_ID } from "../artifact/file-names.js";
import { groupHead, groupMembers, groupText, isGroup } from "../artifact/group.js";
import { toUtc } from "../artifact/timestamp.js";
import { SnapshotNotFoundError } from "../errors.js";
import { entriesOf } from "../os/folder.js";
import { withLock } from "../os/lock.js";
import type { Removal } from "../os/removal.js";
import { replaceFile } from "../os/staging.js";

/** msb's two locks, in its order: one for which groups there are, and one for this group, if it exists. */
export function withGroupLocks<Result>(
  group: string,
  signal: AbortSignal | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  const inner = (): Promise<Result> =>
    isGroup(group) ? withLock(join(group, GROUP_LOCK_FILE), work, { signal }) : work();
  return withLock(join(dirname(group), GROUPS_LOCK_FILE), inner, { signal });
}

export function membersOf(group: string): StoredSnapshot[] {
  return groupMembers(group).flatMap((path) => readArtifact(path) ?? []);
}

/** By its name or its id. */
export function memberOf(group: string, member: string): StoredSnapshot | null {
  if (SNAPSHOT_ID.test(member)) return isGroup(group) ? readArtifact(join(group, member)) : null;
  return membersOf(group).find((each) => each.group?.member === member) ?? null;
}

/** Whether the group's folder may go with `member`. It may also hold a user's files, or a capture that msb has under way. */
export function holdsOnly(group: string, member: string | undefined): boolean {
  const own = [GROUP_FILE, GROUP_LOCK_FILE, member && basename(member)];
  return entriesOf(group).every(({ name }) => own.includes(name) || isFinderFile(name));
}

/** The members that `snapshot` descends from, nearest first. */
export function ancestorsIn(group: string, snapshot: StoredSnapshot): StoredSnapshot[] {
  const line = new Map([[snapshot.path, snapshot]]);
  // Ids are not hashes, so they can form a loop.
  for (const { descriptor } of line.values()) {
    const parent = descriptor?.parent?.startsWith("snap_") ? readArtifact(join(group, descriptor.parent)) : null;
    if (parent && !line.has(parent.path)) line.set(parent.path, parent);
  }
  return [...line.values()].slice(1);
}

/** The caller holds the group's locks. */
export function writeHead(group: string, member: string | null): Promise<void> {
  return replaceFile(join(group, GROUP_FILE), groupText(member && basename(member)));
}

/** A head passes to its nearest ancestor, or else to the newest member. The caller holds the group's locks. */
export async function retireMember(group: string, snapshot: StoredSnapshot, removal: Removal): Promise<void> {
  if (holdsOnly(group, snapshot.path)) return removal.retire(group);
  if (groupHead(group) === snapshot.path) {
    const timeOf = ({ descriptor }: StoredSnapshot): string => toUtc(descriptor?.createdAt ?? "") ?? "";
    const newest = membersOf(group).toSorted((a, b) => (timeOf(a) < timeOf(b) ? 1 : -1));
    const heirs = [...ancestorsIn(group, snapshot), ...newest].filter(({ path }) => path !== snapshot.path);
    await writeHead(group, (heirs.find(({ fault }) => !fault) ?? heirs[0])?.path ?? null);
  }
  await removal.retire(snapshot.path);
}

/** Gives the id of the head before. */
export function selectHead({ path }: StoredSnapshot, signal?: AbortSignal): Promise<string | null> {
  const group = dirname(path);
  return withGroupLocks(group, signal, async () => {
    if (!readArtifact(path)) throw new SnapshotNotFoundError(`${path} has just been removed`, "Choose another member.");
    // Choosing a head is also how a damaged group file is mended.
    const previous = membersOf(group).find((member) => member.group?.isHead)?.path;
    if (previous !== path) await writeHead(group, path);
    return previous ? basename(previous) : null;
  });
}
