// Large archives take turns. A few keep every core busy, and each has zstd's windows and buffers of its own.
import limit, { type LimitFunction } from "p-limit";
import { untilAborted } from "../abort.js";
import { THREADS } from "../pool/threads.js";

/** Less than this is one job for zstd, and soon over. */
export const LARGE_BYTES: number = 8 << 20;

const QUEUES: Record<"writing" | "reading", LimitFunction> = { writing: limit(1), reading: limit(THREADS) };

/** For work that has its turn: whether no other has. */
export function isAlone(queue: keyof typeof QUEUES): boolean {
  return QUEUES[queue].activeCount === 1;
}

/** Only for files: a stream can stall, and would hold up the rest. */
export async function inTurn<Result>(
  queue: keyof typeof QUEUES,
  bytes: number,
  signal: AbortSignal | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  if (bytes < LARGE_BYTES) return work();
  let finish = (): void => {};
  const finished = new Promise<void>((resolve) => (finish = resolve));
  try {
    await untilAborted(new Promise<void>((begin) => void QUEUES[queue](() => (begin(), finished))), signal);
    return await work();
  } finally {
    finish();
  }
}
