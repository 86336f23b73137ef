import { basename, dirname, join } from "node:path";
import { readArtifact, type StoredSnapshot, titleOf } from "../../artifact/directory.js";
import { GROUP_LOCK_FILE, MEMBER_NAME_FILE } from "../../artifact/file-names.js";
import { groupMembers, groupOf } from "../../artifact/group.js";
import { checkNewName } from "../../artifact/names.js";
import { InvalidArgumentError } from "../../errors.js";
import { canonicalPath, forget, realPathOf } from "../../index/outside.js";
import { loadCatalog } from "../../index/refresh.js";
import type { Home } from "../../msb/home.js";
import { withLock } from "../../os/lock.js";
import { statOf } from "../../os/stamp.js";
import { alreadyExists, install, occupantOf, replaceSmallFile, withStoreLock } from "../../store/publish.js";
import { resolve, resolveSound } from "../../store/resolve.js";
import type { SnapshotRecord, Target } from "../backend.js";
import { get } from "./get.js";

const TAKEN_HINT = "Choose another name, or remove that one first.";

/** The name is no part of a descriptor, so the digest stays, and with it every child's parent. */
export async function rename(home: Home, target: Target, name: string, signal?: AbortSignal): Promise<SnapshotRecord> {
  checkNewName(name);
  const seen = await resolve(home, target, { oneCopy: true });
  return withStoreLock(home, signal, async () => {
    const artifact = await resolveSound(home, seen);
    const group = groupOf(artifact.path);
    return get(home, await (group ? renameMember(group, artifact, name, signal) : renameFolder(home, artifact, name)));
  });
}

async function renameFolder(home: Home, artifact: StoredSnapshot, name: string): Promise<string> {
  const from = canonicalPath(home, artifact.path);
  const to = join(dirname(from), name);
  if (to === from) return to;
  // Where case does not count, as on macOS, `Base` is taken by `base` itself.
  if (statOf(to)?.ino !== statOf(from)?.ino && occupantOf(to)) throw alreadyExists(to, TAKEN_HINT);
  const copies = (await loadCatalog(home)).withIdentity(artifact.descriptor?.digest as string);
  const link = copies.find(({ path }) => path !== from && realPathOf(home, path) === from);
  if (link) {
    throw new InvalidArgumentError(
      `${link.path} is a link to ${titleOf(artifact)}, and would lead nowhere`,
      "Delete the link first, and make it again afterwards.",
    );
  }
  await install(home, from, to, false, TAKEN_HINT);
  await forget(home, from);
  return to;
}

function renameMember(group: string, { path }: StoredSnapshot, name: string, signal?: AbortSignal): Promise<string> {
  const work = async (): Promise<string> => {
    const taken = groupMembers(group).find((each) => readArtifact(each)?.name === `${basename(group)}:${name}`);
    if (taken && taken !== path) throw alreadyExists(taken, TAKEN_HINT);
    const text = JSON.stringify({ schema: "microsandbox.snapshot-group-member/1", name });
    await replaceSmallFile(path, MEMBER_NAME_FILE, text);
    return path;
  };
  return withLock(join(group, GROUP_LOCK_FILE), work, { signal });
}
