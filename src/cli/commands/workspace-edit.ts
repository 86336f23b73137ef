import type { Command } from "commander";
import { InvalidArgumentError, Workspace, type WorkspaceRepo } from "../../sdk/index.js";
import { readScript, repoOption, revisionOption, scriptOption } from "../recipe-options.js";
import { defineCommand, sessionFor } from "../session.js";

interface Flags {
  name?: string;
  repo?: WorkspaceRepo[];
  setupScript?: string | false;
  revision?: number;
}

export function registerWorkspaceEdit(parent: Command): void {
  defineCommand(parent, {
    usage: "edit <name>",
    summary: "Change a Workspace; --repo replaces all its repositories",
    examples: ["workspace edit api --setup-script setup.sh", "workspace edit api --name backend"],
  })
    .option("--name <name>", "a new name")
    .addOption(repoOption())
    .addOption(scriptOption())
    .option("--no-setup-script", "remove the setup script")
    .addOption(revisionOption())
    .action(async (reference: string, flags: Flags) => {
      if ((flags.name ?? flags.repo ?? flags.setupScript) === undefined) {
        throw new InvalidArgumentError(
          "Nothing to change",
          "Give --name, --repo, --setup-script or --no-setup-script.",
        );
      }
      const session = sessionFor(flags);
      const before = await Workspace.get(reference);
      let { setupScript } = before;
      if (flags.setupScript !== undefined) {
        setupScript = flags.setupScript === false ? null : await readScript(flags.setupScript, session.signal);
      }
      const after = await Workspace.update(
        before.id,
        { name: flags.name ?? before.name, repos: flags.repo ?? before.repos, setupScript },
        { revision: flags.revision ?? before.revision },
      );
      const rebuild = before.snapshot && !after.snapshot ? " Its next use builds a new snapshot." : "";
      session.print(after, [`Updated ${after.name} to revision ${after.revision}.${rebuild}`]);
    });
}
