import type { Command } from "commander";
import { Workspace } from "../../sdk/index.js";
import { revisionOption } from "../recipe-options.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerWorkspaceRemove(parent: Command): void {
  defineCommand(parent, {
    usage: "remove <name>",
    summary: "Remove a Workspace; its snapshots stay",
    examples: ["workspace rm api"],
  })
    .alias("rm")
    .addOption(revisionOption())
    .action(async (reference: string, flags: { revision?: number }) => {
      const removed = await Workspace.remove(reference, flags);
      sessionFor(flags).print(removed, [`Removed ${removed.name}.`]);
    });
}
