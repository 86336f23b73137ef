import { shortDigest } from "../../../artifact/digest.js";
import { MsbsnapError, SnapshotAlreadyExistsError, SnapshotHasChildrenError } from "../../../errors.js";
import type { Home } from "../../../msb/home.js";
import type { Holding } from "../../../remote/holdings.js";
import { withRemote } from "../../../remote/remote.js";
import { deltasAgainst, type Removal, removeHoldings } from "../../../remote/upkeep/remove.js";
import type { RemoveOptions } from "../../backend.js";
import { type Described, RemoteCatalog } from "./list.js";

/** A name takes only itself while its snapshot has another, and a digest takes every name. Gives why each that stays does. */
export function removeFromRemote(
  home: Home,
  location: string,
  references: readonly string[],
  options: RemoveOptions,
): Promise<Map<string, MsbsnapError>> {
  return withRemote(home, location, options.signal, async (remote) => {
    const catalog = await RemoteCatalog.read(remote, options);
    const failures = new Map<string, MsbsnapError>();
    const asked = new Map<Described, { references: string[]; names: string[] }>();
    for (const reference of references) {
      try {
        const { described, name } = catalog.find(reference);
        const entry = asked.get(described) ?? { references: [], names: [] };
        entry.references.push(reference);
        entry.names.push(...(name === null ? described.holding.names : [name]));
        asked.set(described, entry);
      } catch (error) {
        if (!(error instanceof MsbsnapError)) throw error;
        failures.set(reference, error);
      }
    }

    const { removals, refusals } = planRemoval(
      catalog,
      new Map([...asked].map(([each, { names }]) => [each, names])),
      options.force,
    );
    const renamed = await removeHoldings(remote.storage, removals, catalog.holdings);
    for (const [described, { references: own }] of asked) {
      const error = refusals.get(described) ?? (renamed.has(described.holding) && pushedMeanwhile(described.holding));
      if (error) for (const reference of own) failures.set(reference, error);
    }
    if (removals.some(({ holding }) => holding.packed))
      options.onNote?.("the data stays on the remote until a prune with --remote frees it");
    return failures;
  });
}

/** Children come before their parents, so that stopping midway breaks no line. */
export function planRemoval(
  catalog: RemoteCatalog,
  asked: ReadonlyMap<Described, readonly string[]>,
  force = false,
): { removals: Removal[]; refusals: Map<Described, MsbsnapError> } {
  const isLast = (each: Described): boolean => each.holding.names.every((name) => asked.get(each)?.includes(name));
  const going = new Set([...asked.keys()].filter(isLast).map(({ holding }) => holding));
  const refusals = new Map<Described, MsbsnapError>();
  // One that has to stay may keep another.
  for (let count = -1; count < refusals.size;) {
    count = refusals.size;
    for (const described of asked.keys()) {
      const refusal = going.has(described.holding) && refusalOf(described, catalog, going, force);
      if (!refusal) continue;
      refusals.set(described, refusal);
      going.delete(described.holding);
    }
  }
  const removals = catalog.lineage
    .parentsFirst()
    .toReversed()
    .flatMap((each) =>
      asked.has(each) && !refusals.has(each) ? { holding: each.holding, names: asked.get(each) ?? [] } : [],
    );
  return { removals, refusals };
}

function refusalOf(
  described: Described,
  catalog: RemoteCatalog,
  going: ReadonlySet<Holding>,
  force: boolean,
): MsbsnapError | null {
  const { holding } = described;
  const staying = catalog.all.filter((each) => !going.has(each.holding));
  const deltas = holding.archived ? deltasAgainst(holding, catalog.holdings) : [];
  const delta = staying.find((each) => deltas.includes(each.holding) && (!each.holding.packed || each.fault));
  if (delta) {
    return new SnapshotHasChildrenError(
      `${titleOf(delta.holding)} is stored as a delta against ${titleOf(holding)}`,
      "Remove that one too, or push it again, which stores it on its own.",
    );
  }
  const child = !force && staying.find((each) => catalog.lineage.parentOf(each) === described);
  if (!child) return null;
  return new SnapshotHasChildrenError(
    `Snapshot ${titleOf(holding)} is the parent of ${titleOf(child.holding)}`,
    "Remove those first, or use --force.",
  );
}

function pushedMeanwhile(holding: Holding): MsbsnapError {
  return new SnapshotAlreadyExistsError(
    `${titleOf(holding)} was pushed again while it was being removed`,
    "List the remote, and try again.",
  );
}

function titleOf({ names, digest }: Holding): string {
  return names[0] ?? shortDigest(digest);
}
