import type { Command } from "commander";
import { Workspace, type WorkspaceSnapshot } from "../../sdk/index.js";
import { defineCommand, sessionFor } from "../session.js";
import { table } from "../table.js";
import { repoText } from "../../text.js";

export function registerWorkspaceShow(parent: Command): void {
  defineCommand(parent, {
    usage: "show <name>",
    summary: "Show a Workspace, its snapshot and each checkout's AGENTS.md",
    examples: ["workspace show api"],
  }).action(async (reference: string, flags: object) => {
    const workspace = await Workspace.get(reference);
    const instructions = await Workspace.instructions(workspace.id);
    sessionFor(flags).print({ ...workspace, instructions }, [
      ...table([
        ["Name:", workspace.name],
        ["Id:", workspace.id],
        ["Revision:", String(workspace.revision)],
        ...workspace.repos.map((repo) => ["Repository:", `${repoText(repo)} in ${repo.checkoutPath}`]),
        ...snapshotRows(workspace.snapshot),
      ]),
      ...(workspace.setupScript ? section("Setup script:", workspace.setupScript) : []),
      ...instructions.flatMap(({ directory, text, truncated }) =>
        section(`AGENTS.md of ${directory}${truncated ? " (cut at 1 MiB)" : ""}:`, text),
      ),
    ]);
  });
}

function snapshotRows(snapshot: WorkspaceSnapshot | null): string[][] {
  if (!snapshot) return [["Snapshot:", "not built"]];
  return [
    ["Snapshot:", snapshot.name],
    ["Digest:", snapshot.digest],
    ["Built:", `${snapshot.builtAt}, in ${(snapshot.buildDurationMs / 1000).toFixed(1)} s`],
    ["Profile hash:", snapshot.profileHash],
  ];
}

function section(title: string, text: string): string[] {
  const lines = text.trimEnd().split(/\r?\n/);
  return ["", title, ...lines.map((line) => `  ${line.replaceAll("\t", "    ")}`)];
}
