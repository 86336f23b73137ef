import type { Command } from "commander";
import { Workspace } from "../../sdk/index.js";
import { defineCommand, sessionFor } from "../session.js";
import { repoText, shortDigest } from "../../text.js";
import { table } from "../table.js";

export function registerWorkspaceList(parent: Command): void {
  defineCommand(parent, { usage: "list", summary: "List Workspaces", examples: ["workspace list --json"] })
    .alias("ls")
    .action(async (flags: object) => {
      const workspaces = await Workspace.list();
      const rows = workspaces.map(({ name, snapshot, repos }) => [
        name,
        shortDigest(snapshot?.digest ?? ""),
        snapshot?.builtAt.replace(/\.\d+/, "") ?? "-",
        repos.map(repoText).join(", "),
      ]);
      sessionFor(flags).print(
        workspaces,
        rows.length > 0
          ? table([["NAME", "SNAPSHOT", "BUILT", "REPOSITORIES"], ...rows])
          : ["No Workspaces. Add one with: msbsnap workspace add NAME --repo REPO"],
      );
    });
}
