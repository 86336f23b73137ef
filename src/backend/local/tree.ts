import type { Summary } from "../../artifact/directory.js";
import { parentIdentityOf } from "../../index/catalog.js";
import { canonicalPath } from "../../index/places.js";
import { loadCatalog } from "../../index/refresh.js";
import type { Home } from "../../msb/home.js";
import type { Target } from "../backend.js";
import type { TreeNode } from "./contract.js";
import { newestFirst, recordOf } from "./record.js";
import { resolve } from "./resolve.js";

/** Every chain, or the one that `target` is in: depth first, with older snapshots before newer. */
export async function tree(home: Home, target?: Target): Promise<TreeNode[]> {
  const catalog = await loadCatalog(home);
  const entries = catalog.all.map((summary) => ({ summary, snapshot: recordOf(summary, catalog) }));
  const children = new Map<Summary | undefined, typeof entries>();
  for (const entry of entries.toSorted((a, b) => newestFirst(a.snapshot, b.snapshot))) {
    const parent = catalog.parentOf(entry.summary);
    if (!children.get(parent)?.push(entry)) children.set(parent, [entry]);
  }

  let roots = children.get(undefined) ?? [];
  if (target !== undefined) {
    const artifact = await resolve(home, target);
    const line = new Set([catalog.all.find(({ path }) => path === canonicalPath(home, artifact.path)) ?? artifact]);
    for (const link of line) line.add(catalog.parentOf(link) ?? link);
    roots = [...line].slice(-1).map((summary) => ({ summary, snapshot: recordOf(summary, catalog) }));
  }

  const nodes: TreeNode[] = [];
  const seen = new Set<Summary>();
  const pending = roots.map((entry) => ({ ...entry, depth: 0, parentPath: null as string | null }));
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { summary, snapshot, depth, parentPath } = next;
    if (seen.has(summary)) continue;
    seen.add(summary);
    nodes.push({ snapshot, depth, parentPath, missingParent: depth === 0 ? parentIdentityOf(summary) : null });
    for (const child of children.get(summary) ?? [])
      pending.push({ ...child, depth: depth + 1, parentPath: summary.path });
  }
  return nodes;
}
