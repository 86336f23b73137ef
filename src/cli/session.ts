import { type Command, Option } from "commander";
import type { Progress } from "../sdk/index.js";
import { progressBar } from "./progress-bar.js";
import { printable } from "../text.js";

const LOG_LEVELS = ["error", "warn", "info", "debug", "trace"];
const TERMINAL_FLAGS = ["json", "format", "quiet", ...LOG_LEVELS];

/** A command's view of the terminal. Its only fields are `signal` and `onProgress`, so it fits the SDK's options. */
export class Session {
  /** Aborted by Ctrl-C, SIGTERM and SIGHUP. */
  readonly signal: AbortSignal = interruption.signal;
  readonly onProgress: (progress: Progress) => void;
  readonly #flags: object;

  constructor(flags: object) {
    this.#flags = flags;
    this.onProgress = "quiet" in flags ? () => {} : bar.update;
  }

  get json(): boolean {
    return "json" in this.#flags || "format" in this.#flags;
  }

  /** Prints the result on stdout: `value` under `--json`, otherwise `lines`, with control characters escaped. */
  print(value: unknown, lines: readonly string[]): void {
    bar.clear();
    const output = this.json ? [JSON.stringify(value, bigintsAsNumbers, 2)] : lines.map(printable);
    if (output.length > 0) process.stdout.write(`${output.join("\n")}\n`);
  }

  /** Prints a remark on stderr. */
  note(text: string): void {
    note(text);
  }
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
  for (const level of LOG_LEVELS) command.addOption(new Option(`--${level}`).hideHelp());
  return command;
}

/** The flags about the terminal stay readable, but are no longer among the options that reach the SDK. */
export function hideTerminalFlags(options: object): void {
  for (const flag of TERMINAL_FLAGS) if (flag in options) Object.defineProperty(options, flag, { enumerable: false });
}

/** Makes the session for the options that commander hands to an action. */
export function sessionFor(options: object): Session {
  return new Session(options);
}

export function note(text: string): void {
  bar.clear();
  // With nobody reading the remarks, the work goes on, and the exit status is still its own.
  if (process.stderr.listenerCount("error") === 0) process.stderr.on("error", () => {});
  process.stderr.write(`${printable(text)}\n`);
}

function bigintsAsNumbers(_key: string, value: unknown): unknown {
  return typeof value === "bigint" ? Number(value) : value;
}

/** For the SDK's `onNote`. */
export function onNote(text: string): void {
  note(`note: ${text}`);
}
