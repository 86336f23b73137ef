import { dirname } from "node:path";
import type { StoredSnapshot } from "../../artifact/directory.js";
import { groupOf } from "../../artifact/group.js";
import { explained, MsbsnapError } from "../../errors.js";
import type { Catalog } from "../../index/catalog.js";
import { inStepWithMsb } from "../../index/msb-index.js";
import { canonicalPath, forget, realPathOf } from "../../index/outside.js";
import { loadCatalog } from "../../index/refresh.js";
import type { Home } from "../../msb/home.js";
import { reclaim, retire } from "../../os/staging.js";
import { retireMember, withGroupLocks } from "../../store/groups.js";
import { checkChildless, checkDeletable, whileUnread } from "../../store/guards.js";
import { withStoreLock } from "../../store/publish.js";
import { resolve } from "../../store/resolve.js";
import type { RemoveOptions, Target } from "../backend.js";

/** Removes all that it can, in whatever order they are named. Gives the reason for each target that stays. */
export async function remove(
  home: Home,
  targets: readonly Target[],
  { force, signal, onNote }: RemoveOptions,
): Promise<Map<Target, MsbsnapError>> {
  const failures = new Map<Target, MsbsnapError>();
  const attempt = (named: readonly Target[], work: () => Promise<unknown>): Promise<unknown> =>
    work().catch((thrown: unknown) => {
      const error = explained(thrown);
      if (!(error instanceof MsbsnapError)) throw error;
      for (const target of named) failures.set(target, error);
    });

  // Before the lock, so that a wrong name makes no home.
  const found = new Map<string, { stored: StoredSnapshot; named: Target[] }>();
  let listing: Promise<Catalog> | undefined;
  for (const target of targets) {
    await attempt([target], async () => {
      const catalog = (): Promise<Catalog> => (listing ??= loadCatalog(home, "read"));
      const artifact = await resolve(home, target, { oneCopy: true, catalog });
      const path = canonicalPath(home, artifact.path);
      if (!found.get(path)?.named.push(target)) found.set(path, { stored: { ...artifact, path }, named: [target] });
    });
  }
  if (found.size === 0) return failures;

  try {
    await withStoreLock(home, signal, async () => {
      const catalog = force && found.size === 1 ? null : await loadCatalog(home);
      const snapshots = [...found.values()].map(({ stored }) => stored);
      const { notes } = await inStepWithMsb(home, snapshots, async () => {
        for (const stored of catalog ? inRemovalOrder(home, catalog, snapshots) : snapshots) {
          signal?.throwIfAborted();
          await attempt(found.get(stored.path)?.named ?? [], async () => {
            await withdraw(home, stored, force ? null : catalog);
            catalog?.drop(stored.path);
          });
        }
      });
      for (const note of notes) onNote?.(note);
    });
  } finally {
    for (const folder of new Set([...found.values()].flatMap(({ stored }) => foldersAround(stored))))
      await reclaim(folder);
  }
  return failures;
}

/** Where it, or the group that it was the last of, lies once it is withdrawn. */
export function foldersAround({ path, group }: StoredSnapshot): string[] {
  return group ? [dirname(path), dirname(dirname(path))] : [dirname(path)];
}

/** Children before their parents, and links before what they lead to, so that stopping midway breaks nothing. */
export function inRemovalOrder(
  home: Home,
  catalog: Catalog,
  snapshots: readonly StoredSnapshot[],
): readonly StoredSnapshot[] {
  if (snapshots.length < 2) return snapshots;
  const ranks = new Map(
    snapshots.map((each) => [each, 2 * catalog.depthOf(each) + Number(realPathOf(home, each.path) !== each.path)]),
  );
  return snapshots.toSorted((a, b) => (ranks.get(b) as number) - (ranks.get(a) as number));
}

/**
 * Takes a snapshot out of the store in one step, unless it has children in `lineage`.
 * The caller holds the store's lock, and reclaims the space after it.
 */
export async function withdraw(home: Home, seen: StoredSnapshot, lineage: Catalog | null = null): Promise<void> {
  const artifact = await resolve(home, seen);
  checkDeletable(home, artifact);
  if (lineage) checkChildless(home, lineage, artifact, "Remove those first, or use --force.");
  const { path } = artifact;
  const group = groupOf(path);
  const work = (): Promise<void> => whileUnread(artifact, () => (group ? retireMember(group, artifact) : retire(path)));
  await (group ? withGroupLocks(group, undefined, work) : work());
  await forget(home, canonicalPath(home, path));
}
