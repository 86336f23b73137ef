import type { Command } from "commander";
import ms from "ms";
import { snapshotTree, type TreeNode } from "../../sdk/index.js";
import { recordJson, statusText } from "../record.js";
import { defineCommand, sessionFor } from "../session.js";
import { formatBytes, shortDigest } from "../../text.js";
import { table } from "../table.js";

/** A longer chain goes straight down from here, to stay on the screen. */
const MAX_INDENT = 20;

export function registerTree(program: Command): void {
  defineCommand(program, {
    usage: "tree [ref]",
    summary: "Draw the parent chains, or the one that a snapshot is in",
    examples: ["tree", "tree app --json"],
  }).action(async (reference: string | undefined, options: object) => {
    const session = sessionFor(options);
    const nodes = await snapshotTree(reference);
    const json = nodes.map(({ snapshot, depth, missingParent }) => ({
      ...recordJson(snapshot),
      depth,
      missing_parent: missingParent,
    }));
    if (nodes.length === 0 && !session.json) session.note("No snapshots.");
    else session.print(json, table([["NAME", "AGE", "ALLOCATED", "DIGEST"], ...rowsOf(nodes)], [3]));
  });
}

function rowsOf(nodes: readonly TreeNode[]): string[][] {
  const youngestChild = new Map(nodes.map((node) => [node.parentPath, node]));
  const rails: string[] = [];
  return nodes.map((node) => {
    const { snapshot, depth, missingParent } = node;
    const isLast = youngestChild.get(node.parentPath) === node;
    const branch = depth === 0 ? "" : rails.slice(1, Math.min(depth, MAX_INDENT)).join("") + (isLast ? "└─ " : "├─ ");
    rails[depth] = isLast ? "   " : "│  ";
    const remarks = [statusText(snapshot), missingParent && `parent ${shortDigest(missingParent)} is missing`];
    return [
      branch + (snapshot.name ?? shortDigest(snapshot.digest)),
      snapshot.digest ? ms(Math.max(1000, Date.now() - Date.parse(snapshot.createdAt))) : "-",
      formatBytes(snapshot.allocatedBytes),
      shortDigest(snapshot.digest),
      remarks.filter(Boolean).join(", "),
    ];
  });
}
