import { type Command, Option } from "commander";
import type { Progress } from "../sdk/index.js";
import { progressBar } from "./progress-bar.js";
import { printable } from "./text.js";

/** A command's view of the terminal. It also fits wherever the SDK takes `signal` and `onProgress`. */
export interface Session {
  /** Aborted by Ctrl-C, SIGTERM and SIGHUP. */
  readonly signal: AbortSignal;
  readonly onProgress: (progress: Progress) => void;
  readonly json: boolean;
  /** Prints the result on stdout: `value` under `--json`, otherwise `lines`, with control characters escaped. */
  readonly print: (value: unknown, lines: readonly string[]) => void;
  /** Prints a remark on stderr. */
  readonly note: (text: string) => void;
}

export interface CommandSpec {
  /** The name and arguments, as in `save <ref> <out>`. */
  readonly usage: string;
  readonly summary: string;
  /** Command lines, without the leading `msbsnap`. */
  readonly examples: readonly string[];
}

export const interruption = new AbortController();
export const bar = progressBar();

/** Adds a command with the options that every command takes. */
export function defineCommand(parent: Command, spec: CommandSpec): Command {
  const command = parent
    .command(spec.usage)
    .description(spec.summary)
    .option("--json", "print the result as JSON")
    .addOption(new Option("--format <format>", "the same as --json").choices(["json"]))
    .addHelpText("after", `\nExamples:\n${spec.examples.map((line) => `  msbsnap ${line}`).join("\n")}`);
  return acceptLogLevels(command);
}

/** msb takes these anywhere on a command line. There is no log here for them to change. */
export function acceptLogLevels(command: Command): Command {
  for (const level of ["error", "warn", "info", "debug", "trace"])
    command.addOption(new Option(`--${level}`).hideHelp());
  return command;
}

/** Makes the session for the options that commander hands to an action. */
export function sessionFor(options: object): Session {
  const json = "json" in options || "format" in options;
  return {
    signal: interruption.signal,
    onProgress: "quiet" in options ? () => {} : bar.update,
    json,
    print(value, lines) {
      bar.clear();
      const output = json ? [JSON.stringify(value, bigintsAsNumbers, 2)] : lines.map(printable);
      if (output.length > 0) process.stdout.write(`${output.join("\n")}\n`);
    },
    note,
  };
}

export function note(text: string): void {
  bar.clear();
  process.stderr.write(`${printable(text)}\n`);
}

function bigintsAsNumbers(_key: string, value: unknown): unknown {
  return typeof value === "bigint" ? Number(value) : value;
}
