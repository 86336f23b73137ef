import { Command } from "commander";
import { registerFiles } from "./files.js";
import { registerProfiles } from "./profiles.js";
import { registerRemotes } from "./remotes.js";
import { registerWorkspaces } from "./workspaces.js";

const program = new Command("msbsnap");
for (const register of [registerFiles, registerProfiles, registerRemotes, registerWorkspaces]) register(program);
await program.parseAsync();
