import type { Summary } from "../../artifact/directory.js";
import { type Catalog, parentIdentityOf } from "../../index/catalog.js";
import { canonicalPath } from "../../index/outside.js";
import { loadCatalog } from "../../index/refresh.js";
import type { Home } from "../../msb/home.js";
import type { Target } from "../backend.js";
import type { TreeNode } from "./contract.js";
import { newestFirst, recordOf } from "../record.js";
import { resolve } from "../../store/resolve.js";

/** Every chain, or the one that `target` is in. */
export async function tree(home: Home, target?: Target): Promise<TreeNode[]> {
  const catalog = await loadCatalog(home);
  if (target === undefined) return forestOf(catalog);
  const artifact = await resolve(home, target);
  const path = canonicalPath(home, artifact.path);
  const line = new Set([catalog.all.find((summary) => summary.path === path) ?? artifact]);
  for (const link of line) line.add(catalog.parentOf(link) ?? link);
  return forestOf(catalog, [...line].at(-1));
}

/** Depth first, with older snapshots before newer. */
export function forestOf(catalog: Catalog, onlyRoot?: Summary): TreeNode[] {
  const entryOf = (summary: Summary): { summary: Summary; snapshot: TreeNode["snapshot"] } => ({
    summary,
    snapshot: recordOf(summary, catalog),
  });
  const children = new Map<Summary | undefined, Array<ReturnType<typeof entryOf>>>();
  for (const entry of catalog.all.map(entryOf).toSorted((a, b) => newestFirst(a.snapshot, b.snapshot))) {
    const parent = catalog.parentOf(entry.summary);
    if (!children.get(parent)?.push(entry)) children.set(parent, [entry]);
  }

  const roots = onlyRoot ? [entryOf(onlyRoot)] : (children.get(undefined) ?? []);
  const pending = roots.map((entry) => ({ ...entry, depth: 0, parentPath: null as string | null }));
  const nodes = new Map<Summary, TreeNode>();
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { summary, snapshot, depth, parentPath } = next;
    // Ids of msb 0.7 are not hashes, so they can form a loop.
    if (nodes.has(summary)) continue;
    nodes.set(summary, { snapshot, depth, parentPath, missingParent: depth === 0 ? parentIdentityOf(summary) : null });
    for (const child of children.get(summary) ?? [])
      pending.push({ ...child, depth: depth + 1, parentPath: summary.path });
  }
  return [...nodes.values()];
}
