import { CommanderError } from "commander";
import { explained, hasCode } from "../errors.js";
import { shareCallingThread } from "../sdk/index.js";
import { wording } from "../wording.js";
import { errorJson, EXIT, exitWith, reportError } from "./exit.js";
import { buildProgram } from "./program.js";
import { bar, hideTerminalFlags, interruption } from "./session.js";
import { asksForJson } from "./usage.js";

const program = buildProgram(process.argv[2]);
wording.forCommandLine = true;

// On Node 20 the S3 client would print a notice that is meant for developers, on every run.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";

program.hook("preAction", (_, command) => {
  hideTerminalFlags(command.opts());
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
// A reader that has seen enough, as `head` has, is no failure. A command that broke off its own output says why itself.
process.stdout.on(
  "error",
  (error) => hasCode(error, "EPIPE") || !("syscall" in error) || reportError(explained(error)),
);

async function main(): Promise<void> {
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) {
      exitWith(error.exitCode === 0 ? EXIT.done : EXIT.usage);
    } else if (!received) {
      if (asksForJson(process.argv) && process.stdout.writable)
        process.stdout.write(`${JSON.stringify({ error: errorJson(explained(error)) })}\n`);
      reportError(explained(error));
    }
  }
  bar.clear();
  // Dying of the signal, now that the work is cleaned up, tells a calling shell to stop too.
  if (received) process.kill(process.pid, received);
}

void main();
