import { spawn } from "node:child_process";
import { join } from "node:path";
import { ROOT } from "./home.js";

export const BIN = join(ROOT, "bin/msbsnap.js");

export interface RunOptions {
  env?: Record<string, string | undefined>;
  cwd?: string;
  input?: Buffer | string;
}

/** Starts a program. `done` gives its outcome and never rejects for a bad exit status. */
export function start(command: string, args: string[], options: RunOptions = {}) {
  const child = spawn(command, args, { cwd: options.cwd, env: { ...process.env, ...options.env } });
  const out: Buffer[] = [];
  const err: Buffer[] = [];
  child.stdout.on("data", (chunk) => out.push(chunk));
  child.stderr.on("data", (chunk) => err.push(chunk));
  child.stdin.on("error", () => {});
  child.stdin.end(options.input);
  const done = new Promise<{
    status: number | null;
    signal: string | null;
    stdout: string;
    stderr: string;
    bytes: Buffer;
  }>((resolve, reject) => {
    child.on("error", reject);
    child.on("close", (status, signal) => {
      const bytes = Buffer.concat(out);
      resolve({ status, signal, bytes, stdout: bytes.toString(), stderr: Buffer.concat(err).toString() });
    });
  });
  return { child, done };
}

export const run = (command: string, args: string[], options?: RunOptions) => start(command, args, options).done;

/** Runs a program that has to succeed, and gives its stdout. */
export async function must(command: string, args: string[], options?: RunOptions) {
  const result = await run(command, args, options);
  if (result.status !== 0) throw new Error(`${command} ${args.join(" ")} gave ${result.status}:\n${result.stderr}`);
  return result.stdout;
}

export const cli = (args: string[], options?: RunOptions) => run(process.execPath, [BIN, ...args], options);

/** Runs a command of ours that has to succeed, and gives its `--json` result. */
export const cliJson = async (args: string[], options?: RunOptions) =>
  JSON.parse(await must(process.execPath, [BIN, ...args, "--json"], options));
