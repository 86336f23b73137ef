import type { Command } from "commander";
import { registerWorkspaceAdd } from "./commands/workspace-add.js";
import { registerWorkspaceEdit } from "./commands/workspace-edit.js";
import { registerWorkspaceList } from "./commands/workspace-list.js";
import { registerWorkspaceRemove } from "./commands/workspace-remove.js";
import { registerWorkspaceShow } from "./commands/workspace-show.js";

export function registerWorkspaces(program: Command): void {
  const workspace = program
    .command("workspace")
    .description("Manage Workspaces: repositories and a setup script")
    .addHelpText(
      "after",
      "\nExamples:\n  msbsnap workspace add api --repo github:acme/api\n  msbsnap workspace show api",
    );
  registerWorkspaceAdd(workspace);
  registerWorkspaceList(workspace);
  registerWorkspaceShow(workspace);
  registerWorkspaceEdit(workspace);
  registerWorkspaceRemove(workspace);
}
