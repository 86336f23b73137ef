import { Command } from "commander";
import packageJson from "../../package.json" with { type: "json" };
import { registerCat } from "./commands/cat.js";
import { registerCommit } from "./commands/commit.js";
import { registerCompletion } from "./commands/completion.js";
import { registerCreate } from "./commands/create.js";
import { registerDiff } from "./commands/diff.js";
import { registerDoctor } from "./commands/doctor.js";
import { registerEnsure } from "./commands/ensure.js";
import { registerExtract } from "./commands/extract.js";
import { registerFiles } from "./commands/files.js";
import { registerFind } from "./commands/find.js";
import { registerHead } from "./commands/head.js";
import { registerInspect } from "./commands/inspect.js";
import { registerList } from "./commands/list.js";
import { registerLoad } from "./commands/load.js";
import { registerPin } from "./commands/pin.js";
import { registerPrune } from "./commands/prune.js";
import { registerPull } from "./commands/pull.js";
import { registerPush } from "./commands/push.js";
import { registerReindex } from "./commands/reindex.js";
import { registerRemove } from "./commands/remove.js";
import { registerRename } from "./commands/rename.js";
import { registerSave } from "./commands/save.js";
import { registerServe } from "./commands/serve.js";
import { registerTree } from "./commands/tree.js";
import { registerVerify } from "./commands/verify.js";
import { registerWorkspace } from "./commands/workspace.js";
import { acceptLogLevels } from "./session.js";
import { throwUsageErrors } from "./usage.js";

const GROUPS = {
  "Make and keep snapshots:": [
    registerCreate,
    registerRename,
    registerHead,
    registerPin,
    registerRemove,
    registerPrune,
  ],
  "See and check them:": [registerList, registerTree, registerInspect, registerVerify],
  "Carry and share them:": [registerSave, registerLoad, registerPush, registerPull, registerCommit],
  "Look inside without booting:": [registerFiles, registerCat, registerDiff, registerFind, registerExtract],
  "Build declared environments:": [registerEnsure, registerWorkspace],
  "Other:": [registerServe, registerDoctor, registerReindex, registerCompletion],
};

const EXAMPLES = `
Examples:
  msbsnap create base --from builder
  msbsnap save base base.tar.zst --with-image
  msbsnap verify base.tar.zst`;

export function buildProgram(): Command {
  const program = acceptLogLevels(new Command("msbsnap"))
    .description("Snapshots of microsandbox microVMs. A ref is a name, a path, a digest or a unique prefix of one.")
    .version(packageJson.version)
    .enablePositionalOptions()
    .configureHelp({
      subcommandTerm: (command) => [command.name(), ...command.aliases()].join(", "),
      minWidthToWrap: 20,
    })
    .addHelpText("after", EXAMPLES);
  for (const [heading, commands] of Object.entries(GROUPS)) {
    program.commandsGroup(heading);
    for (const register of commands) register(program);
  }
  program.helpCommand("help [command]", "Show a command's options and examples");
  throwUsageErrors(program);
  return program;
}
