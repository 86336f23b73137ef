import type { Command } from "commander";
import { renameSnapshot } from "../../sdk/index.js";
import { printInstalled } from "../record.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerRename(program: Command): void {
  defineCommand(program, {
    usage: "rename <ref> <name>",
    summary: "Give a snapshot another name, keeping its digest",
    examples: ["rename app app-old", "rename sha256:7224454604fb base"],
  })
    .option("-q, --quiet", "print nothing")
    .action(async (reference: string, name: string, options: { quiet?: boolean }) => {
      const session = sessionFor(options);
      printInstalled(session, (await renameSnapshot(reference, name, session)).toJSON(), options.quiet);
    });
}
