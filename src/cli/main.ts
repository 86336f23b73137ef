import { Command, CommanderError } from "commander";
import packageJson from "../../package.json" with { type: "json" };
import { explained, hasCode } from "../errors.js";
import { shareCallingThread } from "../sdk/index.js";
import { registerCat } from "./commands/cat.js";
import { registerCreate } from "./commands/create.js";
import { registerDiff } from "./commands/diff.js";
import { registerDoctor } from "./commands/doctor.js";
import { registerEnsure } from "./commands/ensure.js";
import { registerFiles } from "./commands/files.js";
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
import { errorJson, EXIT, exitWith, reportError } from "./exit.js";
import { acceptLogLevels, bar, hideTerminalFlags, interruption, note, sessionFor } from "./session.js";

const COMMANDS = [
  registerCreate,
  registerList,
  registerInspect,
  registerVerify,
  registerRemove,
  registerRename,
  registerPin,
  registerReindex,
  registerSave,
  registerLoad,
  registerTree,
  registerPrune,
  registerFiles,
  registerCat,
  registerDiff,
  registerPush,
  registerPull,
  registerEnsure,
  registerWorkspace,
  registerServe,
  registerDoctor,
];

const program = acceptLogLevels(new Command("msbsnap"))
  .description("Snapshots of microsandbox microVMs. A ref is a name, a path, a digest or a unique prefix of one.")
  .version(packageJson.version)
  .enablePositionalOptions()
  .exitOverride()
  .configureOutput({ outputError: printUsageError })
  .addHelpText(
    "after",
    "\nExamples:\n  msbsnap create base --from builder\n  msbsnap save base base.tar.zst --with-image\n  msbsnap verify base.tar.zst",
  );
for (const register of COMMANDS) register(program);

// On Node 20 the S3 client would print a notice that is meant for developers, on every run.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";

let wantsJson = false;
program.hook("preAction", (_, command) => {
  hideTerminalFlags(command.opts());
  wantsJson = sessionFor(command.opts()).json;
  // A server has other requests to answer meanwhile.
  if (command.name() !== "serve") shareCallingThread();
});

let received: NodeJS.Signals | undefined;
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
  // Once only: a second one ends the process at once, and a later run reclaims what it leaves.
  process.once(signal, () => {
    received = signal;
    interruption.abort();
  });
}
// A reader that has seen enough, as `head` has, is no failure. `save -` notices for itself.
process.stdout.on("error", (error) => hasCode(error, "EPIPE") || reportError(explained(error)));

function printUsageError(text: string): void {
  const line = text.trim().replaceAll("\n", " ");
  note(`${/[.)]$/.test(line) ? line : `${line}.`} See \`msbsnap --help\`.`);
}

async function main(): Promise<void> {
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) {
      exitWith(error.exitCode === 0 ? EXIT.done : EXIT.usage);
    } else if (!received) {
      if (wantsJson && process.stdout.writable)
        process.stdout.write(`${JSON.stringify({ error: errorJson(explained(error)) })}\n`);
      reportError(explained(error));
    }
  }
  bar.clear();
  // Dying of the signal, now that the work is cleaned up, tells a calling shell to stop too.
  if (received) process.kill(process.pid, received);
}

void main();
