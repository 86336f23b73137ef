export interface Link {
  readonly id: string;
  readonly parentId: string | null;
  readonly createdAt: string;
}

export interface Placed<Node> {
  readonly node: Node;
  /** Its column. Each column to its left has a line that passes this row. */
  readonly lane: number;
  /** How the line from its parent arrives: from above, or from the column to the left. */
  readonly joint: "root" | "straight" | "branch";
  readonly hasChildren: boolean;
}

interface Family<Node> {
  readonly node: Node;
  readonly children: Family<Node>[];
  size: number;
  newest: number;
}

/**
 * Puts snapshots, given parents first, into rows, with the most recently extended chain on top. The child with the most
 * descendants keeps its parent's column and comes last, so n snapshots never need more than 1 + log2(n) columns.
 */
export function layOut<Node extends Link>(nodes: readonly Node[]): Placed<Node>[] {
  const families = new Map<string | null, Family<Node>>(
    nodes.map((node) => [node.id, { node, children: [], size: 1, newest: Date.parse(node.createdAt) }]),
  );
  const roots: Family<Node>[] = [];
  for (const family of [...families.values()].toReversed()) {
    const parent = families.get(family.node.parentId);
    (parent?.children ?? roots).push(family);
    if (!parent) continue;
    parent.size += family.size;
    parent.newest = Math.max(parent.newest, family.newest);
  }

  const rows: Placed<Node>[] = [];
  const pending = roots
    .toSorted((a, b) => a.newest - b.newest)
    .map((family) => ({ family, lane: 0, joint: "root" as Placed<Node>["joint"] }));
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { family, lane, joint } = next;
    rows.push({ node: family.node, lane, joint, hasChildren: family.children.length > 0 });
    for (const [rank, child] of family.children.toSorted((a, b) => b.size - a.size).entries())
      pending.push({ family: child, lane: rank === 0 ? lane : lane + 1, joint: rank === 0 ? "straight" : "branch" });
  }
  return rows;
}
