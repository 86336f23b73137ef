import { dirname } from "node:path";
import { groupMembers } from "../../artifact/group.js";
import { checkNewName } from "../../artifact/names.js";
import { inStepWithMsb } from "../../index/msb-index.js";
import type { Home } from "../../msb/home.js";
import { withStoreLock } from "../../store/publish.js";
import { renaming } from "../../store/rename.js";
import { resolve, resolveSound } from "../../store/resolve.js";
import type { SnapshotRecord, Target } from "../backend.js";
import { recordIn } from "./get.js";

/** A group goes along if it stood for the snapshot, so that `msb restore NAME` finds it. `GROUP:MEMBER` renames only the member. */
export async function rename(home: Home, target: Target, name: string, signal?: AbortSignal): Promise<SnapshotRecord> {
  checkNewName(name);
  const seen = await resolve(home, target, { oneCopy: true });
  return withStoreLock(home, signal, async () => {
    const snapshot = await resolveSound(home, seen);
    const { group, path } = snapshot;
    const asMember = typeof target === "string" && target.startsWith(`${group?.name}:`);
    const standsForIt =
      group?.isHead &&
      (target === group.name || group.member === group.name || groupMembers(dirname(path)).length === 1);
    const { changes, apply } = renaming(home, snapshot, name, Boolean(standsForIt) && !asMember, signal);
    const { result, notes } = await inStepWithMsb(home, changes, apply);
    if (result.name?.includes(":") && !asMember)
      notes.push(`it stays in its group, where msb knows it as ${result.name}`);
    return { ...(await recordIn(home, result)), notes };
  });
}
