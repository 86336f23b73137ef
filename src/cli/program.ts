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

const GROUPS: Record<string, Record<string, (program: Command) => void>> = {
  "Make and keep snapshots:": {
    create: registerCreate,
    rename: registerRename,
    head: registerHead,
    pin: registerPin,
    remove: registerRemove,
    prune: registerPrune,
  },
  "See and check them:": { list: registerList, tree: registerTree, inspect: registerInspect, verify: registerVerify },
  "Carry and share them:": {
    save: registerSave,
    load: registerLoad,
    push: registerPush,
    pull: registerPull,
    commit: registerCommit,
  },
  "Look inside without booting:": {
    files: registerFiles,
    cat: registerCat,
    diff: registerDiff,
    find: registerFind,
    extract: registerExtract,
  },
  "Build declared environments:": { ensure: registerEnsure, workspace: registerWorkspace },
  "Other:": { serve: registerServe, doctor: registerDoctor, reindex: registerReindex, completion: registerCompletion },
};

const EXAMPLES = `
Examples:
  msbsnap create base --from builder
  msbsnap save base base.tar.zst --with-image
  msbsnap verify base.tar.zst`;

/** Defining every command takes a while, so if `word` names one, the others are left out. */
export function buildProgram(word = ""): Command {
  const program = acceptLogLevels(new Command("msbsnap"))
    .description("Snapshots of microsandbox microVMs. A ref is a name, a path, a digest or a unique prefix of one.")
    .version(packageJson.version)
    .enablePositionalOptions()
    .configureHelp({
      subcommandTerm: (command) => [command.name(), ...command.aliases()].join(", "),
      minWidthToWrap: 20,
    })
    .addHelpText("after", EXAMPLES);
  const isNamed = Object.values(GROUPS).some((commands) => Object.hasOwn(commands, word));
  for (const [heading, commands] of Object.entries(GROUPS)) {
    program.commandsGroup(heading);
    for (const [name, register] of Object.entries(commands)) if (!isNamed || name === word) register(program);
  }
  program.helpCommand("help [command]", "Show a command's options and examples");
  throwUsageErrors(program);
  return program;
}
