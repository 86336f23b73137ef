import { dirname, join } from "node:path";
import type { StoredSnapshot } from "../../artifact/directory.js";
import { GROUP_FILE, GROUP_LOCK_FILE } from "../../artifact/file-names.js";
import { groupHead, groupOf } from "../../artifact/group.js";
import { explained, MsbsnapError } from "../../errors.js";
import type { Catalog } from "../../index/catalog.js";
import { canonicalPath, forget, realPathOf } from "../../index/outside.js";
import { loadCatalog } from "../../index/refresh.js";
import type { Home } from "../../msb/home.js";
import { withLock } from "../../os/lock.js";
import { reclaim, replaceFile, retire } from "../../os/staging.js";
import { checkChildless, checkDeletable } from "../../store/guards.js";
import { withStoreLock } from "../../store/publish.js";
import { resolve } from "../../store/resolve.js";
import type { RemoveOptions, Target } from "../backend.js";

const HEADLESS_GROUP = JSON.stringify({ schema: "microsandbox.snapshot-group/1", head: null });

/** Removes all that it can, in whatever order they are named. Gives the reason for each target that stays. */
export async function remove(
  home: Home,
  targets: readonly Target[],
  { force, signal }: RemoveOptions,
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
      for (const stored of catalog ? inRemovalOrder(home, catalog, snapshots) : snapshots) {
        signal?.throwIfAborted();
        await attempt(found.get(stored.path)?.named ?? [], async () => {
          await withdraw(home, stored, force ? null : catalog);
          catalog?.drop(stored.path);
        });
      }
    });
  } finally {
    for (const folder of new Set([...found.keys()].map((path) => dirname(path)))) await reclaim(folder);
  }
  return failures;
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
  if (group) {
    await withLock(join(group, GROUP_LOCK_FILE), async () => {
      if (groupHead(group) === path) await replaceFile(join(group, GROUP_FILE), HEADLESS_GROUP);
      await retire(path);
    });
  } else {
    await retire(path);
  }
  await forget(home, canonicalPath(home, path));
}
