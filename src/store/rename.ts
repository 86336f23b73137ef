// The name is no part of a descriptor, so a snapshot keeps its digest, and with it every child's parent.
import { basename, dirname, join } from "node:path";
import { readArtifact, type StoredSnapshot, titleOf } from "../artifact/directory.js";
import { GROUP_LOCK_FILE, MEMBER_NAME_FILE } from "../artifact/file-names.js";
import { groupMembers, groupOf, isGroup, memberNameText } from "../artifact/group.js";
import { checkGroupName } from "../artifact/names.js";
import { InvalidArgumentError } from "../errors.js";
import { canonicalPath, forget, realPathOf, remember } from "../index/outside.js";
import { loadCatalog } from "../index/refresh.js";
import type { Home } from "../msb/home.js";
import { withLock } from "../os/lock.js";
import { Removal } from "../os/removal.js";
import { statOf } from "../os/stamp.js";
import type { Pending } from "./destination.js";
import { holdsOnly, memberOf, withGroupLocks } from "./groups.js";
import { whileUnread } from "./guards.js";
import { alreadyExists, moveInto, occupantOf, replaceSmallFile } from "./publish.js";

const TAKEN_HINT = "Choose another name, or remove that one first.";

/** With `withGroup`, a member's group takes the name too. The caller holds the store's lock. */
export function renaming(
  home: Home,
  snapshot: StoredSnapshot,
  name: string,
  withGroup: boolean,
  signal?: AbortSignal,
): Pending {
  const from = canonicalPath(home, snapshot.path);
  const group = groupOf(from);
  const moves = !group || withGroup;
  const [oldFolder, newFolder] = [group ?? from, join(dirname(group ?? from), name)];
  const work = async (): Promise<string> => {
    const taken = group && memberOf(group, name);
    if (taken && taken.path !== from) throw alreadyExists(taken.path, TAKEN_HINT);
    if (group && moves) checkGroupName(name);
    if (moves && newFolder !== oldFolder) await whileUnread(snapshot, () => moveFolder(home, oldFolder, newFolder));
    if (!group) return newFolder;
    // After the move, so that a crash in between leaves the new name working, as the group's.
    const path = moves ? join(newFolder, basename(from)) : from;
    await replaceSmallFile(path, MEMBER_NAME_FILE, memberNameText(name));
    return path;
  };
  const moving = moves && newFolder !== oldFolder ? (group ? groupMembers(group) : [from]) : [];
  const arrivals = moving.map((path) => ({ path: newFolder + path.slice(oldFolder.length), from: path }));
  return {
    changes: [...arrivals, ...[from, ...moving].map((path) => ({ path }))],
    apply: async () => readArtifact(await (group ? withGroupLocks(group, signal, work) : work())) as StoredSnapshot,
  };
}

async function moveFolder(home: Home, from: string, to: string): Promise<void> {
  const paths = isGroup(from) ? groupMembers(from) : [from];
  const linked = (await loadCatalog(home, "read")).all.find(
    ({ path }) => !paths.includes(path) && statOf(path)?.isSymbolicLink() && paths.includes(realPathOf(home, path)),
  );
  if (linked) {
    throw new InvalidArgumentError(
      `${linked.path} is a link to ${titleOf(readArtifact(realPathOf(home, linked.path)) ?? linked)}, and would lead nowhere`,
      "Delete the link first, and make it again afterwards.",
    );
  }
  // Where case does not count, as on macOS, `Base` is taken by `base` itself.
  if (statOf(to)?.ino !== statOf(from)?.ino) await clear(to);
  await remember(
    home,
    paths.map((path) => to + path.slice(from.length)),
    to,
  );
  await moveInto(from, to, false, TAKEN_HINT);
  for (const path of paths) await forget(home, path);
}

/** msb leaves a group behind when its last member is removed. */
async function clear(path: string): Promise<void> {
  if (!isGroup(path)) {
    if (occupantOf(path)) throw alreadyExists(path, TAKEN_HINT);
    return;
  }
  await withLock(join(path, GROUP_LOCK_FILE), async () => {
    if (!holdsOnly(path, undefined)) throw alreadyExists(path, TAKEN_HINT);
    const removal = new Removal();
    await removal.retire(path);
    await removal.reclaim();
  });
}
