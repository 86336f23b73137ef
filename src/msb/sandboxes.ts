import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import * as v from "valibot";
import { hexOf, sha256Of } from "../artifact/digest.js";
import { MAX_DESCRIPTOR_BYTES } from "../artifact/descriptor.js";
import { JsonObject } from "../artifact/schemas.js";
import { parseJson } from "../json.js";
import { waitForLock, withLock } from "../os/lock.js";
import { statOf } from "../os/stamp.js";
import { hasCode, SandboxNotFoundError, SandboxRunningError } from "../errors.js";
import { Pace } from "../pacer.js";
import { databaseStamp, queryMsb } from "./database.js";
import type { Home } from "./home.js";

/** A VM may hold its lock for a moment after msb has recorded its stop. */
const STOP_GRACE_MS = 2000;

export interface SandboxInfo {
  readonly id: number;
  readonly name: string;
  readonly status: string;
  /** The VM process of its latest run, while msb believes that it lives. */
  readonly pid: number | null;
  readonly config: Record<string, unknown>;
  readonly folder: string;
}

const SANDBOX_QUERY = `
  SELECT id, name, status, config,
    (SELECT pid FROM run WHERE sandbox_id = sandbox.id AND terminated_at IS NULL ORDER BY id DESC) AS pid
  FROM sandbox WHERE name = ?`;

export function readSandbox(home: Home, name: string): SandboxInfo {
  type Row = Omit<SandboxInfo, "config" | "folder"> & { config: string };
  const row = queryMsb(home, (database) => database.prepare<[string], Row>(SANDBOX_QUERY).get(name));
  if (!row)
    throw new SandboxNotFoundError(
      `There is no sandbox ${JSON.stringify(name)} in ${home.root}`,
      "List them with `msb ls`.",
    );
  return { ...row, config: v.parse(JsonObject, JSON.parse(row.config)), folder: join(home.sandboxes, name) };
}

/** Runs `work` on a stopped or crashed sandbox, which cannot start or be removed meanwhile. */
export async function withStoppedSandbox<Result>(
  home: Home,
  name: string,
  signal: AbortSignal | undefined,
  work: (sandbox: SandboxInfo) => Promise<Result>,
): Promise<Result> {
  const stamp = databaseStamp(home);
  const pace = new Pace(signal);
  const seen = checkStopped(readSandbox(home, name));
  if (pace.due) await pace.rest();
  // Shared, so that captures of one sandbox do not refuse each other. A VM needs it exclusively.
  const lock = await waitForLock(lockPath(home, name, "lock"), STOP_GRACE_MS, { mode: "shared", signal });
  if (!lock) throw inUse(name, "in use");
  try {
    return await work(databaseStamp(home) === stamp ? seen : checkStopped(readSandbox(home, name)));
  } finally {
    lock.release();
  }
}

/** Orders the captures of a sandbox among both tools, so that each names the one before it. It comes before the sandbox's own lock. */
export function withLineageLock<Result>(
  home: Home,
  name: string,
  signal: AbortSignal | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  // No lock file is made for a sandbox that does not exist.
  checkStopped(readSandbox(home, name));
  return withLock(lockPath(home, name, "snapshot-lineage.lock"), work, { signal });
}

/** One of the JSON files in a sandbox's folder, or undefined if it is absent. Throws a `SyntaxError` for anything else. */
export function readRecord(path: string): unknown {
  const stats = statOf(path);
  if (!stats) return undefined;
  if (!stats.isFile() || stats.size > MAX_DESCRIPTOR_BYTES)
    throw new SyntaxError(`${basename(path)} is not a small regular file`);
  return parseJson(readFileSync(path));
}

function lockPath(home: Home, name: string, ending: string): string {
  return join(home.root, "run", "locks", `${hexOf(sha256Of(name)).slice(0, 32)}.${ending}`);
}

function checkStopped(sandbox: SandboxInfo): SandboxInfo {
  const { name, status, pid } = sandbox;
  // msb notices a killed VM only when it next runs.
  if (status === "Stopped" || status === "Crashed" || (status === "Running" && pid !== null && !isAlive(pid)))
    return sandbox;
  throw inUse(name, status.toLowerCase());
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return !hasCode(error, "ESRCH");
  }
}

function inUse(name: string, state: string): SandboxRunningError {
  return new SandboxRunningError(
    `Sandbox ${name} is ${state}, and must be stopped to be captured`,
    `Run \`msb stop ${name}\` first.`,
  );
}
