// Has a transaction run where it is safe, and waits for a busy msb without holding up the event loop.
import type { ChildProcess } from "node:child_process";
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { BUILT } from "../../built.js";
import { tryLock } from "../../os/lock.js";
import { isOnlySqlite } from "../database.js";
import { type Outcome, type Request, writeTable } from "./table.js";

const LONGEST_PAUSE_MS = 100;
const IDLE_MS = 5000;

let child: ChildProcess | undefined;
let idle: NodeJS.Timeout | undefined;
/** The child answers one request at a time. */
let lastTurn: Promise<unknown> = Promise.resolve();

export async function write(request: Request, patienceMs: number): Promise<Outcome> {
  const deadline = performance.now() + patienceMs;
  for (let pause = 2; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
    const outcome = await attempt(request).catch(
      (error: Error) => ({ reason: "failed", detail: error.message }) as const,
    );
    if (!("reason" in outcome) || outcome.reason !== "busy" || performance.now() >= deadline) return outcome;
    await sleep(pause);
  }
}

async function attempt(request: Request): Promise<Outcome> {
  if (isOnlySqlite()) return outsideMigration(request, async () => writeTable(request));
  const turn = lastTurn.then(async () => {
    const helper = await startedChild();
    return outsideMigration(request, () => ask(helper, request)).finally(() => letIdle(helper));
  });
  lastTurn = turn.catch(() => {});
  return turn;
}

/** A migration copies the table in several steps, and would lose a row that came between them. */
async function outsideMigration({ database }: Request, work: () => Promise<Outcome>): Promise<Outcome> {
  const path = `${database}.migration.lock`;
  const lock = existsSync(path) ? tryLock(path, { mode: "shared" }) : undefined;
  return lock === null ? { reason: "busy" } : work().finally(lock?.release);
}

async function startedChild(): Promise<ChildProcess> {
  clearTimeout(idle);
  if (child?.connected) return child;
  const { fork } = await import("node:child_process");
  const script = `${BUILT}/index-writer.cjs`;
  // The program's own flags may open a debugger's port, or load a test runner.
  const { NODE_OPTIONS: _options, ...env } = process.env;
  child = fork(script, { cwd: "/", env, execArgv: [], stdio: ["ignore", "ignore", "ignore", "ipc"] });
  return child.on("error", () => {});
}

function ask(helper: ChildProcess, request: Request): Promise<Outcome> {
  helper.channel?.ref();
  return new Promise<Outcome>((resolve, reject) => {
    helper.once("message", resolve).once("disconnect", () => reject(new Error("the process that writes it ended")));
    helper.send(request, (error) => error && reject(error));
  }).finally(() => helper.removeAllListeners("message").removeAllListeners("disconnect"));
}

/** It stays for the next change, but does not keep the program running. */
function letIdle(helper: ChildProcess): void {
  helper.unref();
  helper.channel?.unref();
  idle = setTimeout(() => helper.connected && helper.disconnect(), IDLE_MS).unref();
}
