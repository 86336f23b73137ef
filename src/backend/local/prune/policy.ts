// Decides what stays and what goes, and why. Touches no disk.
import { hasLabels } from "../../../artifact/descriptor.js";
import type { SnapshotRecord } from "../../backend.js";
import { newestFirst } from "../../record.js";
import type { PruneDecision, PruneOptions } from "./types.js";

/** Creation times come from another reading of the clock. */
const CLOCK_SLACK_MS = 1000;

/** One folder, or one link to a folder. */
export interface PruneEntry {
  readonly snapshot: SnapshotRecord;
  readonly parentDigest: string | null;
  readonly arrivedAt: number;
  /** None for a link. */
  readonly ownBytes: number;
  /** The part of that which is in files with other hard links, by inode. */
  readonly linked?: Readonly<Record<string, number>>;
  /** Why it stays whatever the policy, or null. */
  readonly exemption: string | null;
}

export interface Retention {
  /** The digests of the snapshots that profiles use now, and of those that a later build replaced. */
  readonly current: ReadonlySet<string>;
  readonly superseded: ReadonlySet<string>;
}

/** Every copy of one digest. They stay or go together, since only a hash could tell which of them is whole. */
type Copies = [PruneEntry, ...PruneEntry[]];

/** A snapshot stays if any rule keeps it, or a descendant of it. Newest first. */
export function planPrune(
  entries: readonly PruneEntry[],
  policy: PruneOptions,
  { current, superseded }: Retention,
  now: number,
): PruneDecision[] {
  const { keepLast, keepWithinMs = -Infinity, maxBytes, labels = {} } = policy;
  const onlySuperseded = (keepLast ?? policy.keepWithinMs ?? maxBytes) === undefined;
  const ordered = entries.toSorted((a, b) => newestFirst(a.snapshot, b.snapshot));
  const keyOf = ({ snapshot }: PruneEntry): string => snapshot.digest || snapshot.reference;
  const byDigest = new Map<string | null, Copies>();
  for (const entry of ordered) if (!byDigest.get(keyOf(entry))?.push(entry)) byDigest.set(keyOf(entry), [entry]);
  const kept = new Map<Copies, string>();
  const candidates = new Set<Copies>();

  const ageOf = ({ snapshot }: PruneEntry): number => now - Date.parse(snapshot.createdAt);
  const isFuture = (entry: PruneEntry): boolean => ageOf(entry) < -CLOCK_SLACK_MS;
  const exemptionOf = (entry: PruneEntry): string | null => {
    if (!hasLabels(entry.snapshot.labels, labels)) return "it does not have the labels";
    return entry.exemption ?? (isFuture(entry) ? "dated in the future: check the clocks" : null);
  };
  /** The snapshot and its ancestors, up to the first that stays already. Ids of msb 0.7 can form a loop. */
  const newlyNeeded = (copies: Copies): Copies[] => {
    const line = new Set<Copies>(kept.has(copies) ? [] : [copies]);
    for (const link of line) {
      const parent = byDigest.get(link[0].parentDigest);
      if (parent && !kept.has(parent)) line.add(parent);
    }
    return [...line];
  };
  const keep = (copies: Copies, reason: string): void => {
    for (const link of newlyNeeded(copies)) kept.set(link, `an ancestor of ${nameOf(copies[0])}`);
    kept.set(copies, reason);
  };
  const counted = new Set<string>();
  const sizeOf = (line: readonly Copies[]): number =>
    line
      .flatMap((copies) => (candidates.has(copies) ? copies : []))
      .reduce((sum, entry) => sum + newBytesOf(entry, counted), 0);

  for (const copies of byDigest.values()) {
    const { digest } = copies[0].snapshot;
    const exempt = copies.find(exemptionOf);
    if (!exempt) candidates.add(copies);
    if (exempt) keep(copies, `the same snapshot as ${nameOf(exempt)}, which stays`);
    else if (current.has(digest)) keep(copies, "the current snapshot of a profile");
    else if (candidates.size <= (keepLast ?? 0)) keep(copies, `one of the ${keepLast} newest`);
    else if (ageOf(copies[0]) <= keepWithinMs) keep(copies, "recent enough");
    else if (copies.some(({ arrivedAt }) => now - arrivedAt <= keepWithinMs)) keep(copies, "arrived recently enough");
    else if (onlySuperseded && !superseded.has(digest)) keep(copies, "not superseded");
  }

  let room = (maxBytes ?? -Infinity) - sizeOf([...kept.keys()]);
  for (const copies of candidates) {
    if (kept.has(copies) || superseded.has(copies[0].snapshot.digest)) continue;
    // An older one never stays in place of a newer one that did not fit.
    if ((room -= sizeOf(newlyNeeded(copies))) < 0) break;
    keep(copies, "within the size limit");
  }

  const failedRules = [
    keepLast !== undefined && `not one of the ${keepLast} newest`,
    policy.keepWithinMs !== undefined && "too old",
    maxBytes !== undefined && "over the size limit",
  ];
  const reasonOf = (entry: PruneEntry): string | undefined =>
    exemptionOf(entry) ?? kept.get(byDigest.get(keyOf(entry)) as Copies);
  const held = new Set(ordered.filter(reasonOf).flatMap(({ linked = {} }) => Object.keys(linked)));
  return ordered.map((entry) => {
    const { snapshot } = entry;
    const reason = reasonOf(entry);
    if (reason) return { snapshot, action: "keep", reason, freedBytes: 0, warning: isFuture(entry) };
    return {
      snapshot,
      action: "remove",
      reason: superseded.has(snapshot.digest) ? "superseded by a later build" : failedRules.filter(Boolean).join(", "),
      freedBytes: newBytesOf(entry, held),
      warning: false,
    };
  });
}

/** Its space without the files in `counted`, to which it then adds its own. */
function newBytesOf({ ownBytes, linked = {} }: PruneEntry, counted: Set<string>): number {
  let bytes = ownBytes;
  for (const [inode, size] of Object.entries(linked)) {
    if (counted.has(inode)) bytes -= size;
    counted.add(inode);
  }
  return bytes;
}

function nameOf({ snapshot }: PruneEntry): string {
  return snapshot.name ?? snapshot.digest;
}
