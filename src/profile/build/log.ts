import { type FileHandle, open } from "node:fs/promises";
import ms from "ms";
import { ensureFile, PRIVATE_FILE } from "../../os/durable.js";
import { BuildFailedError } from "../errors.js";

const KEPT_LINES = 40;
const MAX_LINE = 8192;

/** Thrown inside a step to end it. The message follows the step's name, as in `exited with status 1`. */
export class StepProblem extends Error {}

export interface Step {
  /** Aborted when the build is, and when the step runs out of time. */
  readonly signal: AbortSignal;
  readonly say: (lines: readonly string[]) => Promise<void>;
}

export interface LogOptions {
  readonly signal: AbortSignal;
  readonly stepTimeoutMs: number;
  readonly onLog: ((line: string) => void) | undefined;
}

/** Runs a build's steps one by one, timing each, and writes what they say to a file and to the caller. */
export class BuildLog {
  private constructor(
    private readonly path: string,
    private readonly file: FileHandle,
    private readonly options: LogOptions,
  ) {}

  static async create(path: string, options: LogOptions): Promise<BuildLog> {
    ensureFile(path);
    return new BuildLog(path, await open(path, "w", PRIVATE_FILE), options);
  }

  async step<Result>(name: string, work: (step: Step) => Promise<Result>): Promise<Result> {
    const { signal, stepTimeoutMs } = this.options;
    signal.throwIfAborted();
    const started = performance.now();
    const timeout = new AbortController();
    const timer = setTimeout(() => timeout.abort(), stepTimeoutMs);
    let tail: string[] = [];
    const say = (lines: readonly string[]): Promise<void> => {
      tail = [...tail, ...lines].slice(-KEPT_LINES);
      return this.write(lines);
    };

    try {
      await this.write([`==> ${name}`]);
      const result = await work({ signal: AbortSignal.any([signal, timeout.signal]), say });
      await this.write([`    done in ${((performance.now() - started) / 1000).toFixed(1)} s`]);
      return result;
    } catch (error) {
      const cause = timeout.signal.aborted ? new StepProblem(`ran over its limit of ${ms(stepTimeoutMs)}`) : error;
      await this.write([`    ${signal.aborted ? "cancelled" : `failed: ${(cause as Error).message}`}`]);
      signal.throwIfAborted();
      throw cause instanceof StepProblem
        ? new BuildFailedError(name, cause.message, tail.join("\n"), this.path)
        : cause;
    } finally {
      clearTimeout(timer);
    }
  }

  async write(lines: readonly string[]): Promise<void> {
    for (const line of lines) this.options.onLog?.(line);
    await this.file.writeFile(lines.map((line) => `${line}\n`).join(""));
  }

  close(): Promise<void> {
    return this.file.close();
  }
}

/** Cuts one stream of output into lines that are not empty. Call it with nothing at the end, for the last. */
export function lineSplitter(): (chunk?: Uint8Array) => string[] {
  const decoder = new TextDecoder();
  let rest = "";
  return (chunk) => {
    const lines = (rest + decoder.decode(chunk, { stream: chunk !== undefined })).split(/[\r\n]/);
    rest = chunk && (lines.at(-1) ?? "").length < MAX_LINE ? (lines.pop() ?? "") : "";
    return lines.filter((line) => line !== "");
  };
}
