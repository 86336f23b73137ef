import { statSync } from "node:fs";
import type { SnapshotRecord } from "../../backend/backend.js";
import { hasCode } from "../../errors.js";
import type { Home } from "../../msb/home.js";
import { allHistories } from "./history.js";
import { listWorkspaces } from "../../workspace/workspaces.js";

/**
 * The digests, among `snapshots`, of each profile's and Workspace's current snapshot, and of those that a later one
 * replaced. The last snapshot of a profile whose file is gone, or of a removed Workspace, is in neither set.
 */
export async function profileRetention(
  home: Home,
  snapshots: readonly SnapshotRecord[],
): Promise<{ current: Set<string>; superseded: Set<string> }> {
  const workspaces = await listWorkspaces(home);
  const histories = await allHistories(home);
  const inUse = histories.filter(
    ({ owner }) =>
      (owner.file === null || mayExist(owner.file)) &&
      (owner.workspace === null || workspaces.some(({ id }) => id === owner.workspace)),
  );

  const present = new Set(snapshots.map(({ digest }) => digest));
  const current = new Set(
    [...inUse, ...workspaces.flatMap(({ snapshot }) => snapshot ?? [])]
      .map(({ digest }) => digest)
      .filter((digest) => present.has(digest)),
  );
  const replaced = histories.flatMap((history) => history.replaced);
  return { current, superseded: new Set(replaced.filter((digest) => present.has(digest) && !current.has(digest))) };
}

/** A file that cannot be looked at is not gone. */
function mayExist(file: string): boolean {
  try {
    statSync(file);
    return true;
  } catch (error) {
    return !hasCode(error, "ENOENT", "ENOTDIR");
  }
}
