import { loadCatalog } from "../../../index/refresh.js";
import type { Home } from "../../../msb/home.js";
import { withClaim } from "../../../remote/claims.js";
import { unlessDamaged } from "../../../remote/errors.js";
import { allFilesOf, readMap } from "../../../remote/map.js";
import { LAYOUT_KEY } from "../../../remote/objects.js";
import { inParallel } from "../../../remote/parallel.js";
import { Usage } from "../../../remote/places.js";
import { withRemote } from "../../../remote/remote.js";
import type { Storage } from "../../../remote/storage/storage.js";
import { collect } from "../../../remote/upkeep/collect.js";
import { removeHoldings } from "../../../remote/upkeep/remove.js";
import type { SnapshotRecord } from "../../backend.js";
import { planPrune, type PruneEntry, type Retention } from "../prune/policy.js";
import { checkLeavesOne, checkPolicy, UNUSABLE } from "../prune/prune.js";
import type { PruneDecision, PruneOptions } from "../prune/types.js";
import { type Described, RemoteCatalog } from "./list.js";
import { planRemoval } from "./remove.js";

/** A storage may tell the time to the second, and be a little behind. */
const CLOCK_SLACK_MS = 300_000;
const MAPS_AT_A_TIME = 8;

type Row = ReturnType<RemoteCatalog["rows"]>[number];

/** With no policy it removes no snapshot, and only frees space. */
export function pruneRemote(
  home: Home,
  location: string,
  options: PruneOptions,
  retention: (snapshots: readonly SnapshotRecord[]) => Promise<Retention>,
): Promise<PruneDecision[]> {
  const { keepLast, keepWithinMs, maxBytes, superseded, labels = {}, dryRun } = options;
  const hasPolicy =
    (keepLast ?? keepWithinMs ?? maxBytes) !== undefined || superseded || Object.keys(labels).length > 0;
  if (hasPolicy) checkPolicy(options);
  return withRemote(home, location, options.signal, async (remote) => {
    const { storage } = remote;
    const catalog = await RemoteCatalog.read(remote, options);
    const rows = catalog.rows();
    // Another program's folder gets no claim, and keeps its files that are named like blobs.
    if (rows.length === 0 && (storage.kind === "registry" || !(await storage.stat(LAYOUT_KEY)))) return [];
    const storageNow = dryRun ? null : await withClaim(storage, null, (claim) => claim.now());
    let plan = rows.map(({ snapshot }): PruneDecision => ({
      snapshot,
      action: "keep",
      reason: "no policy was given",
      freedBytes: 0,
      warning: false,
    }));
    if (hasPolicy) {
      const sizes = maxBytes === undefined ? null : await addedBytes(storage, rows);
      const pinned = await pinnedIn(home);
      const entries = rows.map((row) => entryOf(row, sizes?.get(row) ?? 0, pinned.has(row.snapshot.digest)));
      // A clock that runs ahead here must not make everything look old.
      const now = Math.min(Date.now(), (storageNow ?? Infinity) + CLOCK_SLACK_MS);
      plan = planPrune(entries, options, await retention(rows.map(({ snapshot }) => snapshot)), now);
    }

    const decisions = new Map(plan.map((decision) => [decision.snapshot, decision]));
    const amend = ({ snapshot }: Row, change: Partial<PruneDecision>): unknown =>
      decisions.set(snapshot, { ...(decisions.get(snapshot) as PruneDecision), ...change });
    const doomed = (): Row[] => rows.filter(({ snapshot }) => decisions.get(snapshot)?.action === "remove");
    const keep = (row: Row, reason: string): unknown => amend(row, { action: "keep", reason, freedBytes: 0 });

    const asked = new Map(doomed().map(({ described }) => [described, described.holding.names]));
    const { removals, refusals } = planRemoval(catalog, asked);
    for (const row of doomed())
      if (refusals.has(row.described)) keep(row, refusals.get(row.described)?.problem as string);
    const going = new Set(doomed());
    if (going.size > 0) {
      const freed = await addedBytes(storage, [...rows.filter((row) => !going.has(row)), ...going]);
      for (const row of going) amend(row, { freedBytes: freed.get(row) ?? 0 });
    }
    if (dryRun) return [...decisions.values()];
    if (!options.force) checkLeavesOne([...decisions.values()]);

    const renamed = await removeHoldings(storage, removals, catalog.holdings);
    for (const row of going) {
      if (renamed.has(row.described.holding)) keep(row, "pushed again since the plan was made");
      else options.onRemoved?.(decisions.get(row.snapshot) as PruneDecision);
    }
    const notes =
      storageNow === null
        ? ["a registry frees the space when it next collects its garbage"]
        : await collect(remote, storageNow, options);
    for (const note of notes) options.onNote?.(note);
    return [...decisions.values()];
  });
}

/** A remote holds no pins, but the backup of what must never go should not go either. */
async function pinnedIn(home: Home): Promise<Set<string | null>> {
  const { all } = await loadCatalog(home, "read");
  return new Set(all.flatMap(({ facts, descriptor }) => (descriptor && facts.pinned ? descriptor.digest : [])));
}

function entryOf({ snapshot, described: { holding } }: Row, ownBytes: number, isPinned: boolean): PruneEntry {
  return {
    snapshot,
    parentDigest: snapshot.parent,
    arrivedAt: holding.packed ? Date.parse(holding.packed.pushed_at) : (holding.archivedAtMs ?? 0),
    ownBytes,
    linked: {},
    exemption: isPinned ? "pinned in this home" : UNUSABLE[snapshot.condition],
  };
}

/** What each takes on the remote beyond those before it. */
async function addedBytes(storage: Storage, rows: readonly Row[]): Promise<Map<Row, number>> {
  const firsts = new Map<Described, Row>();
  for (const row of rows) if (!firsts.has(row.described)) firsts.set(row.described, row);
  const [queue, usage, sizes] = [[...firsts.values()], new Usage(), new Map<Row, number>()];
  while (queue.length > 0) {
    const some = queue.splice(0, MAPS_AT_A_TIME);
    const maps = await inParallel(
      some,
      MAPS_AT_A_TIME,
      async ({
        described: {
          holding: { packed },
        },
      }) => packed && unlessDamaged(readMap(storage, packed)),
    );
    some.forEach((row, index) => {
      const [{ packed, archived }, map] = [row.described.holding, maps[index]];
      sizes.set(row, (archived?.bytes ?? 0) + (packed?.map.size ?? 0) + (map ? usage.add(allFilesOf(map)) : 0));
    });
  }
  return sizes;
}
