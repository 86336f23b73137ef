import { closeSync, openSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { ensureFolder, openPrivate } from "./durable.js";
import { tryFlock } from "./system.js";

const LONGEST_PAUSE_MS = 50;

/** An `flock`, which also ends when its process does. */
export interface Lock {
  readonly release: () => void;
}

export interface LockOptions {
  readonly mode?: "shared" | "exclusive";
  readonly signal?: AbortSignal;
  /** The path is a folder. Locking one takes no space, so it works on a full disk. */
  readonly folder?: boolean;
}

/** Null if another holder has it. The file is made if missing and must never be deleted. */
export function tryLock(path: string, { mode = "exclusive", folder }: LockOptions = {}): Lock | null {
  if (folder) ensureFolder(path);
  const fd = folder ? openSync(path, "r") : openPrivate(path);
  let held = false;
  try {
    held = tryFlock(fd, mode);
  } finally {
    if (!held) closeSync(fd);
  }
  if (!held) return null;
  return {
    release() {
      if (held) closeSync(fd);
      held = false;
    },
  };
}

/** Polls, because a blocking call would take a thread and could not be aborted. Null once `timeoutMs` has passed. */
export async function waitForLock(path: string, timeoutMs: number, options: LockOptions = {}): Promise<Lock | null> {
  const deadline = performance.now() + timeoutMs;
  for (let pause = 1; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
    options.signal?.throwIfAborted();
    const lock = tryLock(path, options);
    if (lock || performance.now() >= deadline) return lock;
    await sleep(pause);
  }
}

export async function withLock<Result>(
  path: string,
  work: () => Promise<Result>,
  options?: LockOptions,
): Promise<Result> {
  const lock = (await waitForLock(path, Infinity, options)) as Lock;
  try {
    return await work();
  } finally {
    lock.release();
  }
}
