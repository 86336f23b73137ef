// Takes names and records off a remote. Their blobs stay until a prune finds that nothing else needs them.
import { withClaim } from "../claims.js";
import { type Holding, readNames } from "../holdings.js";
import { readName } from "../names.js";
import { keyOf } from "../objects.js";
import { inParallel, REQUESTS } from "../parallel.js";
import type { Storage } from "../storage/storage.js";

export interface Removal {
  readonly holding: Holding;
  /** The snapshot itself goes with the last of its names. */
  readonly names: readonly string[];
}

/** The snapshots of layout 1 that are stored as deltas against this one, however far up. */
export function deltasAgainst(holding: Holding, all: readonly Holding[]): Holding[] {
  const line = new Set([holding]);
  for (const { digest } of line) for (const each of all) if (each.archived?.base === digest) line.add(each);
  return [...line].slice(1);
}

/**
 * The pointer goes before what it points to. `removals` has children first, and no delta against one of them may stay
 * unless layout 2 has it too. Gives those that a push named anew meanwhile, and that stay for that reason.
 */
export async function removeHoldings(
  storage: Storage,
  removals: readonly Removal[],
  all: readonly Holding[],
): Promise<Set<Holding>> {
  const names = removals.flatMap(({ holding, names: own }) => own.map((name) => ({ name, digest: holding.digest })));
  await inParallel(names, REQUESTS, async ({ name, digest }) => {
    // A name that has been given to another snapshot since is not this one's to take.
    if (digest === "" || (await readName(storage, name))?.digest === digest) await storage.delete(keyOf("names", name));
  });
  const nameless = removals.filter(
    ({ holding, names: own }) => holding.digest !== "" && holding.names.every((name) => own.includes(name)),
  );
  const doomed = nameless.map(({ holding }) => holding);
  if (doomed.length === 0) return new Set();

  const before = await namedDigests(storage);
  const going = doomed.filter(({ digest }) => !before.has(digest));
  for (const holding of going) {
    if (storage.kind !== "registry")
      for (const each of [...deltasAgainst(holding, all).toReversed(), holding]) await removeArchived(storage, each);
    await storage.delete(keyOf("records", holding.digest));
  }
  // A push writes a name and then looks for its record, so one of the two sees the other.
  const after = await namedDigests(storage);
  for (const { digest, packed } of going)
    if (packed && after.has(digest)) await withClaim(storage, digest, (claim) => claim.commit(packed));
  return new Set(doomed.filter(({ digest }) => before.has(digest) || after.has(digest)));
}

async function removeArchived(storage: Storage, { digest, archived, packed }: Holding): Promise<void> {
  if (archived || !packed) await storage.delete(keyOf("snapshots", digest));
  if (archived) await storage.delete(archived.archive);
}

async function namedDigests(storage: Storage): Promise<Set<string>> {
  return new Set(
    [...(await readNames(storage)).values()].flatMap((named) => (named instanceof Error ? [] : named.digest)),
  );
}
