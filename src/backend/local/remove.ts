import type { StoredSnapshot } from "../../artifact/directory.js";
import { groupOf } from "../../artifact/group.js";
import { explained, MsbsnapError } from "../../errors.js";
import type { Catalog } from "../../index/catalog.js";
import { Lookup } from "../../index/lookup.js";
import { inStepWithMsb } from "../../index/msb-index.js";
import { canonicalPath, forget, isInStore, realPathOf } from "../../index/outside.js";
import type { Home } from "../../msb/home.js";
import { Removal } from "../../os/removal.js";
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
  const lookup = new Lookup(home);
  for (const target of targets) {
    await attempt([target], async () => {
      const artifact = await resolve(home, target, { oneCopy: true, lookup });
      const path = canonicalPath(home, artifact.path);
      if (!found.get(path)?.named.push(target)) found.set(path, { stored: { ...artifact, path }, named: [target] });
    });
  }
  if (found.size === 0) return failures;

  const removal = new Removal();
  try {
    await withStoreLock(home, signal, async () => {
      const snapshots = [...found.values()].map(({ stored }) => stored);
      const catalog =
        force && found.size === 1 ? null : await new Lookup(home, "update").find({ relativesOf: snapshots });
      const { notes } = await inStepWithMsb(home, snapshots, () =>
        inRemovalOrder(home, catalog, snapshots, removal, async (stored) => {
          signal?.throwIfAborted();
          await attempt(found.get(stored.path)?.named ?? [], async () => {
            await withdraw(home, stored, removal, force ? null : catalog);
            catalog?.drop(stored.path);
          });
        }),
      );
      for (const note of notes) onNote?.(note);
    });
  } finally {
    await removal.reclaim();
  }
  return failures;
}

/**
 * Children before their parents, and links before what they lead to, so that stopping midway breaks nothing.
 * A power cut may keep any of the renames since the last sync, so one sync serves all that are equally deep in their chains.
 */
export async function inRemovalOrder(
  home: Home,
  catalog: Catalog | null,
  snapshots: readonly StoredSnapshot[],
  removal: Removal,
  visit: (stored: StoredSnapshot) => Promise<void>,
): Promise<void> {
  const ranked = snapshots
    .map((stored) => {
      const isLink = realPathOf(home, stored.path) !== stored.path;
      return { stored, rank: 2 * (catalog?.depthOf(stored) ?? 0) + Number(isLink) };
    })
    .toSorted((a, b) => b.rank - a.rank);
  try {
    for (const [index, { stored, rank }] of ranked.entries()) {
      if (rank !== ranked[index - 1]?.rank) await removal.sync();
      await visit(stored);
    }
  } finally {
    await removal.sync();
  }
}

/**
 * Takes a snapshot out of the store in one step, unless it has children in `lineage`.
 * The caller holds the store's lock, and reclaims the space after it.
 */
export async function withdraw(
  home: Home,
  seen: StoredSnapshot,
  removal: Removal,
  lineage: Catalog | null = null,
): Promise<void> {
  const artifact = await resolve(home, seen);
  checkDeletable(home, artifact);
  if (lineage) checkChildless(home, lineage, artifact, "Remove those first, or use --force.");
  const { path } = artifact;
  const group = groupOf(path);
  const isOutside = !isInStore(home, canonicalPath(home, path));
  const work = (): Promise<void> =>
    whileUnread(artifact, () => (group ? retireMember(group, artifact, removal) : removal.retire(path)));
  await (group ? withGroupLocks(group, undefined, work) : work());
  if (!isOutside) return;
  // One that came back after a power cut would not be listed without its link.
  await removal.sync();
  await forget(home, canonicalPath(home, path));
}
