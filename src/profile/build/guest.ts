import { randomUUID } from "node:crypto";
import type { RunningSandbox } from "../../msb/driver.js";
import { untilAborted } from "../../abort.js";
import { lineSplitter, type Step, StepProblem } from "./log.js";

/** Where the guest sees the host's folder of inputs, read-only. */
export const INPUT_MOUNT = "/mnt/msbsnap";

const UNATTENDED = {
  CI: "true",
  DEBIAN_FRONTEND: "noninteractive",
  GIT_PAGER: "cat",
  GIT_TERMINAL_PROMPT: "0",
  NO_COLOR: "1",
  PAGER: "cat",
  TERM: "dumb",
};

// msb reports an exit only when the output closes, and a daemon that the script started keeps it open.
const WRAPPER = `mark=$1; shift; sh -ec "$@" 2>&1; printf '\\n%s %s\\n' "$mark" $?`;

export interface GuestCommand {
  /** For `sh -e`. Users' text never goes in here, only in `args`. */
  readonly script: string;
  readonly args?: readonly string[];
  /** The default is the image's user. */
  readonly root?: boolean;
}

/** Runs commands in a booted builder. One that fails ends its step. */
export class Guest {
  constructor(
    private readonly sandbox: RunningSandbox,
    private readonly env: Readonly<Record<string, string>>,
  ) {}

  /** Its output goes to the log. An aborted one ends when the builder is removed. */
  run(step: Step, command: GuestCommand): Promise<void> {
    return untilAborted(this.execute(command, step), step.signal);
  }

  /** Gives the lines of its output, which go to the log only if it fails. */
  async ask(step: Step, command: GuestCommand): Promise<string[]> {
    const answer: string[] = [];
    try {
      await this.run({ ...step, say: async (lines) => void answer.push(...lines) }, command);
      return answer;
    } catch (error) {
      await step.say(answer);
      throw error;
    }
  }

  private async execute({ script, args = [], root }: GuestCommand, step: Step): Promise<void> {
    const mark = randomUUID();
    const words = ["-c", WRAPPER, "sh", mark, script, "sh", ...args];
    const split = lineSplitter();
    for await (const chunk of orLost(this.sandbox.run(words, { ...UNATTENDED, ...this.env }, root))) {
      if (step.signal.aborted) break;
      const lines = split(chunk);
      const end = lines.find((line) => line.startsWith(mark));
      await step.say(lines.filter((line) => line !== end));
      if (end === `${mark} 0`) return;
      if (end) throw new StepProblem(`exited with status${end.slice(mark.length)}`);
    }
    throw new StepProblem("did not run to its end: the sandbox stopped");
  }
}

async function* orLost(output: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  try {
    yield* output;
  } catch (error) {
    throw new StepProblem(`did not run to its end: ${(error as Error).message}`);
  }
}
