import { execFileSync, fork, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { currentHome, tempDir } from "./home.js";

export interface Request {
  operation:
    | "create"
    | "createLayered"
    | "createArchive"
    | "save"
    | "load"
    | "remove"
    | "prune"
    | "push"
    | "pull"
    | "verify"
    | "list";
  [setting: string]: unknown;
}

export interface Outcome {
  /** `done`, `died`, or an error's code. */
  code: string;
  digest?: string;
  notes?: string[];
  message?: string;
}

/** A process that runs operations on the current home. Its one I/O thread makes each thread's calls repeatable. */
export function startOperator() {
  const env = { ...process.env, UV_THREADPOOL_SIZE: "1", UV_USE_IO_URING: "0" };
  const child = fork(join(import.meta.dirname, "operator.js"), { env, execArgv: [] });
  const died = once(child, "exit").then((): Outcome => ({ code: "died" }));
  return {
    ask(request: Request): Promise<Outcome> {
      child.send({ home: currentHome(), ...request });
      return Promise.race([new Promise<Outcome>((answer) => child.once("message", answer)), died]);
    },
    /** In the order of their starting. `readdirSync` would sort them, and ids wrap around. */
    threads: () =>
      execFileSync("ls", ["-U", `/proc/${child.pid}/task`], { encoding: "utf8" })
        .trim()
        .split("\n"),
    stop: () => (child.kill("SIGKILL"), died),
  };
}

export type Operator = ReturnType<typeof startOperator>;

/** Runs `work` with strace attached to these threads. Gives the lines of its trace too. */
export async function traced<T>(threads: string[], flags: string[], work: () => Promise<T>) {
  const log = join(tempDir(), "trace");
  const tracer = spawn("strace", ["-y", "-s0", "-o", log, ...flags, ...threads.flatMap((id) => ["-p", id])]);
  const closed = once(tracer, "close");
  let said = "";
  await new Promise<void>((attached, failed) => {
    tracer.stderr.on("data", (text) => (said += text).split("attached").length > threads.length && attached());
    closed.then(() => failed(new Error(said)), failed);
  });
  const result = await work();
  tracer.kill();
  await closed;
  return { result, lines: readFileSync(log, "utf8").split("\n") };
}

/** What unfinished work leaves under `folder`. */
export const leftovers = (folder: string) =>
  readdirSync(folder, { recursive: true })
    .map(String)
    .filter((path) => /\.msbsnap-(staging|removed)-[^/]*$/.test(path));
