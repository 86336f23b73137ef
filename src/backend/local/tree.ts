import type { StoredSnapshot } from "../../artifact/directory.js";
import { type Catalog, parentIdentityOf } from "../../index/catalog.js";
import { canonicalPath } from "../../index/outside.js";
import { loadCatalog } from "../../index/refresh.js";
import type { Home } from "../../msb/home.js";
import { resolve } from "../../store/resolve.js";
import type { Target, TreeNode } from "../backend.js";
import { listedRecordOf, newestFirst } from "../record.js";

/** Every chain, or the one that `target` is in. */
export async function tree(home: Home, target?: Target): Promise<TreeNode[]> {
  const catalog = await loadCatalog(home);
  if (target === undefined) return forestOf(catalog);
  const artifact = await resolve(home, target);
  const path = canonicalPath(home, artifact.path);
  const line = new Set([catalog.all.find((stored) => stored.path === path) ?? artifact]);
  for (const link of line) line.add(catalog.parentOf(link) ?? link);
  return forestOf(catalog, [...line].at(-1));
}

/** Depth first, with older snapshots before newer. */
export function forestOf(catalog: Catalog, onlyRoot?: StoredSnapshot): TreeNode[] {
  const entryOf = (stored: StoredSnapshot): { stored: StoredSnapshot; snapshot: TreeNode["snapshot"] } => ({
    stored,
    snapshot: listedRecordOf(stored, catalog),
  });
  const children = new Map<StoredSnapshot | undefined, Array<ReturnType<typeof entryOf>>>();
  for (const entry of catalog.all.map(entryOf).toSorted((a, b) => newestFirst(a.snapshot, b.snapshot))) {
    const parent = catalog.parentOf(entry.stored);
    if (!children.get(parent)?.push(entry)) children.set(parent, [entry]);
  }

  const roots = onlyRoot ? [entryOf(onlyRoot)] : (children.get(undefined) ?? []);
  const pending = roots.map((entry) => ({ ...entry, depth: 0, parentPath: null as string | null }));
  const nodes = new Map<StoredSnapshot, TreeNode>();
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { stored, snapshot, depth, parentPath } = next;
    // Ids of msb 0.7 are not hashes, so they can form a loop.
    if (nodes.has(stored)) continue;
    nodes.set(stored, { snapshot, depth, parentPath, missingParent: depth === 0 ? parentIdentityOf(stored) : null });
    for (const child of children.get(stored) ?? [])
      pending.push({ ...child, depth: depth + 1, parentPath: stored.path });
  }
  return [...nodes.values()];
}
