import type { Command } from "commander";
import { Workspace, type WorkspaceRepo } from "../../sdk/index.js";
import { readScript, repoOption, scriptOption } from "../recipe-options.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerWorkspaceAdd(parent: Command): void {
  defineCommand(parent, {
    usage: "add <name>",
    summary: "Add a Workspace",
    examples: [
      "workspace add api --repo github:acme/api --setup-script setup.sh",
      "workspace add docs --repo ./docs --repo 'git@example.com:acme/theme.git#v2'",
    ],
  })
    .addOption(repoOption().makeOptionMandatory())
    .addOption(scriptOption())
    .action(async (name: string, flags: { repo: WorkspaceRepo[]; setupScript?: string }) => {
      const session = sessionFor(flags);
      const setupScript = flags.setupScript === undefined ? null : await readScript(flags.setupScript, session.signal);
      const workspace = await Workspace.create({ name, repos: flags.repo, setupScript });
      session.print(workspace, [
        `Added ${workspace.name}. Build it with: msbsnap ensure --workspace ${workspace.name}`,
      ]);
    });
}
