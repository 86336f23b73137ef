import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { foreignFiles } from "../../artifact/directory.js";
import { reclaim } from "../../disk/staging.js";
import { InvalidArgumentError } from "../../errors.js";
import type { Catalog } from "../../index/catalog.js";
import { isInStore } from "../../index/places.js";
import { loadCatalog } from "../../index/refresh.js";
import type { Home } from "../../msb/home.js";
import { paced } from "../../pacer.js";
import type { SnapshotRecord } from "../backend.js";
import type { PruneDecision, PruneOptions } from "./contract.js";
import { type Circumstances, planPrune } from "./prune-policy.js";
import { withdraw } from "./remove.js";
import { withStoreLock } from "./store.js";
import { forestOf } from "./tree.js";

type Retention = (snapshots: readonly SnapshotRecord[]) => Promise<Pick<Circumstances, "current" | "superseded">>;

export async function prune(home: Home, options: PruneOptions, retention: Retention): Promise<PruneDecision[]> {
  checkPolicy(options);
  if (!existsSync(home.root)) return [];
  const emptied = new Set<string>();
  try {
    // Under the lock from the plan on, so that nothing in it gains a child before it goes.
    return await withStoreLock(home, options.signal, async () => {
      const catalog = await loadCatalog(home);
      const nodes = forestOf(catalog);
      const exemptions = await exemptionsIn(home, catalog);
      const exemption = (snapshot: SnapshotRecord): string | null => exemptions.get(snapshot.reference) ?? null;
      const plan = planPrune(nodes, options, {
        now: Date.now(),
        exemption,
        ...(await retention(nodes.map((node) => node.snapshot))),
      });
      if (options.dryRun) return plan;

      const doomed = new Set(plan.flatMap(({ snapshot, action }) => (action === "remove" ? snapshot.reference : [])));
      const summaries = new Map(catalog.all.map((summary) => [summary.path, summary]));
      // Children first, so that stopping midway breaks no chain.
      for (const { snapshot } of nodes.toReversed()) {
        const summary = doomed.has(snapshot.reference) && summaries.get(snapshot.reference);
        if (!summary) continue;
        options.signal?.throwIfAborted();
        await withdraw(home, summary);
        emptied.add(dirname(summary.path));
      }
      return plan;
    });
  } finally {
    for (const folder of emptied) await reclaim(folder);
  }
}

function checkPolicy({ keepLast, keepWithinMs, maxBytes, superseded }: PruneOptions): void {
  const given = Object.entries({ keepLast, keepWithinMs, maxBytes }).filter(([, value]) => value !== undefined);
  if (given.length === 0 && !superseded) {
    throw new InvalidArgumentError(
      "Prune needs a policy",
      "Give --keep-last, --keep-within, --max-size or --superseded; --label only narrows one.",
    );
  }
  for (const [name, value] of given) {
    if (typeof value !== "number" || !(value >= 0))
      throw new InvalidArgumentError(`${name} is ${value}`, "Give a number, zero or more.");
  }
}

async function exemptionsIn(home: Home, catalog: Catalog): Promise<Map<string, string>> {
  const exemptions = new Map<string, string>();
  await paced(catalog.all, (summary) => {
    // A damaged one must not take a sound one's place among the newest, and may hold all that is left of its data.
    if (summary.fault) exemptions.set(summary.path, "damaged: remove it by name");
    else if (!isInStore(home, summary.path)) exemptions.set(summary.path, "outside the home");
    else if (foreignFiles(summary).length > 0) exemptions.set(summary.path, "its folder holds other files");
  });
  return exemptions;
}
