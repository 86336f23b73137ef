// Decides what stays and what goes, and why. Touches no disk.
import { hasLabels } from "../../artifact/manifest.js";
import type { SnapshotRecord } from "../backend.js";
import type { PruneDecision, PruneOptions, TreeNode } from "./contract.js";
import { newestFirst } from "../record.js";

export interface Circumstances {
  readonly now: number;
  /** Why a snapshot stays whatever the policy, or null. */
  readonly exemption: (snapshot: SnapshotRecord) => string | null;
  /** The digests of the snapshots that profiles use now, and of those that a later build replaced. */
  readonly current: ReadonlySet<string>;
  readonly superseded: ReadonlySet<string>;
}

/** A snapshot stays if any rule keeps it, or a descendant of it. Newest first. */
export function planPrune(
  nodes: readonly TreeNode[],
  policy: PruneOptions,
  circumstances: Circumstances,
): PruneDecision[] {
  const { keepLast, keepWithinMs, maxBytes, labels = {} } = policy;
  const { now, exemption, current, superseded } = circumstances;
  const byPath = new Map(nodes.map((node) => [node.snapshot.reference, node]));
  const ordered = nodes.toSorted((a, b) => newestFirst(a.snapshot, b.snapshot));
  const kept = new Map<TreeNode, string>();
  const candidates = new Set<TreeNode>();

  /** The snapshot and its ancestors, up to the first that stays already. */
  const newlyNeeded = (node: TreeNode): TreeNode[] => {
    const line: TreeNode[] = [];
    for (let link: TreeNode | undefined = node; link && !kept.has(link); link = byPath.get(link.parentPath ?? ""))
      line.push(link);
    return line;
  };
  const keep = (node: TreeNode, reason: string): void => {
    for (const link of newlyNeeded(node))
      kept.set(link, `an ancestor of ${node.snapshot.name ?? node.snapshot.digest}`);
    kept.set(node, reason);
  };
  const sizeOf = (line: readonly TreeNode[]): number =>
    line.reduce((sum, node) => sum + (candidates.has(node) ? (node.snapshot.allocatedBytes ?? 0) : 0), 0);

  for (const node of ordered) {
    const { snapshot } = node;
    const exempt = hasLabels(snapshot.labels, labels) ? exemption(snapshot) : "it does not have the labels";
    if (!exempt) candidates.add(node);
    if (exempt) keep(node, exempt);
    else if (current.has(snapshot.digest)) keep(node, "the current snapshot of a profile");
    else if (candidates.size <= (keepLast ?? 0)) keep(node, `one of the ${keepLast} newest`);
    else if (now - Date.parse(snapshot.createdAt) <= (keepWithinMs ?? -Infinity)) keep(node, "recent enough");
    else if ((keepLast ?? keepWithinMs ?? maxBytes) === undefined && !superseded.has(snapshot.digest))
      keep(node, "not superseded");
  }

  let room = (maxBytes ?? -Infinity) - sizeOf([...kept.keys()]);
  for (const node of candidates) {
    if (kept.has(node) || superseded.has(node.snapshot.digest)) continue;
    // An older one never stays in place of a newer one that did not fit.
    if ((room -= sizeOf(newlyNeeded(node))) < 0) break;
    keep(node, "within the size limit");
  }

  const failedRules = [
    keepLast !== undefined && `not one of the ${keepLast} newest`,
    keepWithinMs !== undefined && "too old",
    maxBytes !== undefined && "over the size limit",
  ];
  return ordered.map((node) => {
    const { snapshot } = node;
    const reason = kept.get(node);
    if (reason) return { snapshot, action: "keep", reason };
    return {
      snapshot,
      action: "remove",
      reason: superseded.has(snapshot.digest) ? "superseded by a later build" : failedRules.filter(Boolean).join(", "),
    };
  });
}
