// Waits that end when an operation is aborted, and reject with its signal's own reason.
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

/** For a wait on something that takes no signal, such as a stream of the caller's. That work is left running. */
export function untilAborted<Value>(waiting: Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason);
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) abort();
    waiting.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}

export async function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

/** Each request and each actor listens while it runs, and past ten Node 20 would print a warning of a leak. */
export function expectManyListeners(signal: AbortSignal | undefined): void {
  if (signal instanceof EventTarget) setMaxListeners(0, signal);
}
