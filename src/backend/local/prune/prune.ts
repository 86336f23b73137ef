import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import {
  type Condition,
  conditionOf,
  foreignFiles,
  type StoredSnapshot,
  titleOf,
} from "../../../artifact/directory.js";
import { groupMembers } from "../../../artifact/group.js";
import { explained, hasCode, InvalidArgumentError, MsbsnapError, SnapshotNotFoundError } from "../../../errors.js";
import type { Catalog } from "../../../index/catalog.js";
import { isInStore, realPathOf } from "../../../index/outside.js";
import { inStepWithMsb } from "../../../index/msb-index.js";
import { loadCatalog } from "../../../index/refresh.js";
import type { Home } from "../../../msb/home.js";
import { Removal } from "../../../os/removal.js";
import { statOf } from "../../../os/stamp.js";
import { paced } from "../../../pacer.js";
import { withStoreLock } from "../../../store/publish.js";
import type { SnapshotRecord } from "../../backend.js";
import { recordOf } from "../../record.js";
import { inRemovalOrder, withdraw } from "../remove.js";
import { PruneIncompleteError } from "./errors.js";
import { planPrune, type PruneEntry, type Retention } from "./policy.js";
import type { PruneDecision, PruneOptions } from "./types.js";

/** Such a one must not take a sound one's place among the newest, and may hold all that is left of its data. */
export const UNUSABLE: Record<Condition, string | null> = {
  ready: null,
  damaged: "damaged: remove it by name",
  unreadable: "it cannot be read",
  too_new: "too new for this msbsnap",
};

export async function prune(
  home: Home,
  options: PruneOptions,
  retention: (snapshots: readonly SnapshotRecord[]) => Promise<Retention>,
): Promise<PruneDecision[]> {
  checkPolicy(options);
  if (!existsSync(home.root)) return [];
  const removal = new Removal();
  const failures: MsbsnapError[] = [];
  let decisions: PruneDecision[];
  try {
    // Under the lock from the plan on, so that nothing in it gains a child, a pin or a profile before it goes.
    decisions = await withStoreLock(home, options.signal, async () => {
      const catalog = await loadCatalog(home);
      const entries: PruneEntry[] = [];
      await paced(catalog.all, (stored) => entries.push(entryOf(home, catalog, stored)));
      const plan = planPrune(entries, options, await retention(entries.map((entry) => entry.snapshot)), Date.now());
      if (options.dryRun) return plan;
      if (!options.force) checkLeavesOne(plan);
      const changes = plan.flatMap(({ action, snapshot }) => (action === "remove" ? { path: snapshot.reference } : []));
      const work = (): Promise<PruneDecision[]> => carryOut(home, catalog, plan, { removal, failures }, options);
      const { result, notes } = await inStepWithMsb(home, changes, work);
      for (const note of notes) options.onNote?.(note);
      return result;
    });
  } finally {
    await removal.reclaim().catch((error: unknown) => failures.push(explained(error) as MsbsnapError));
  }
  if (failures.length > 0) throw new PruneIncompleteError(decisions, failures);
  return decisions;
}

/** One that cannot go holds up only its own ancestors. */
async function carryOut(
  home: Home,
  catalog: Catalog,
  plan: readonly PruneDecision[],
  { removal, failures }: { removal: Removal; failures: MsbsnapError[] },
  { signal, onRemoved }: PruneOptions,
): Promise<PruneDecision[]> {
  const outcome = new Map(plan.map((decision) => [decision.snapshot.reference, decision]));
  const doomed = catalog.all.filter(({ path }) => outcome.get(path)?.action === "remove");
  await inRemovalOrder(home, catalog, doomed, removal, async (stored) => {
    signal?.throwIfAborted();
    const planned = outcome.get(stored.path) as PruneDecision;
    const amend = (change: Partial<PruneDecision>): unknown =>
      outcome.set(stored.path, { ...planned, freedBytes: 0, ...change });
    const child =
      failures.length > 0 && catalog.childrenOf(stored).find(({ path }) => outcome.get(path)?.action === "keep");
    if (child) {
      amend({ action: "keep", reason: `an ancestor of ${titleOf(child)}` });
      return;
    }
    try {
      await withdraw(home, stored, removal);
    } catch (thrown) {
      const error = explained(thrown);
      if (!(error instanceof MsbsnapError)) throw error;
      if (!statOf(stored.path)) {
        if (error instanceof SnapshotNotFoundError || hasCode(thrown, "ENOENT")) amend({ reason: "gone already" });
        else failures.push(error);
      } else if (error instanceof SnapshotNotFoundError) {
        amend({ action: "keep", reason: "replaced since the plan was made" });
      } else {
        amend({ action: "keep", reason: `it could not be removed: ${error.message}`, warning: true });
        failures.push(error);
      }
      return;
    }
    onRemoved?.(planned);
  });
  return [...outcome.values()];
}

export function checkPolicy({ keepLast, keepWithinMs, maxBytes, superseded }: PruneOptions): void {
  const given = Object.entries({ keepLast, keepWithinMs, maxBytes }).filter(([, value]) => value !== undefined);
  if (given.length === 0 && !superseded) {
    throw new InvalidArgumentError(
      "Prune needs a policy",
      "Give --keep-last, --keep-within, --max-size or --superseded; --label only narrows one.",
    );
  }
  for (const [name, value = 0] of given)
    if (value < 0) throw new InvalidArgumentError(`${name} is ${value}`, "Give a number, zero or more.");
}

export function checkLeavesOne(plan: readonly PruneDecision[]): void {
  const usable = plan.filter(({ snapshot }) => snapshot.condition === "ready");
  if (usable.length === 0 || usable.some(({ action }) => action === "keep")) return;
  throw new InvalidArgumentError(
    "That policy would leave no usable snapshot at all",
    "Add --keep-last 1, see the plan with --dry-run, or insist with --force.",
  );
}

function entryOf(home: Home, catalog: Catalog, stored: StoredSnapshot): PruneEntry {
  const real = realPathOf(home, stored.path);
  return {
    snapshot: recordOf(stored, catalog),
    parentDigest: catalog.parentOf(stored)?.descriptor?.digest ?? null,
    // msb's own load, and a copy from a backup, leave no word of their arrival but a new descriptor file.
    arrivedAt: Math.max(
      Date.parse(stored.facts.arrivedAt ?? "") || 0,
      stored.fault ? 0 : (statOf(join(stored.path, stored.files[0] as string))?.ctimeMs ?? Date.now()),
    ),
    ownBytes: real === stored.path ? stored.allocatedBytes : 0,
    linked: real === stored.path ? stored.linked : {},
    exemption: exemptionOf(home, stored, real),
  };
}

function exemptionOf(home: Home, stored: StoredSnapshot, real: string): string | null {
  if (stored.facts.pinned) return "pinned";
  if (stored.fault) return UNUSABLE[conditionOf(stored.fault)];
  if (!isInStore(home, stored.path) || !isInStore(home, real)) return "outside the home";
  // A group that is only a snapshot's name is no choice of a head, and goes with the snapshot.
  const { group, name, path } = stored;
  if (group?.isHead && (name?.includes(":") || groupMembers(dirname(path)).length > 1))
    return `the head of the group ${group.name}`;
  return foreignFiles(stored).length > 0 ? "its folder holds other files" : null;
}
