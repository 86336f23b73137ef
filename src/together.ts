// Work that runs side by side.
import type { OperationOptions } from "./progress.js";

type Work<Result> = (options: OperationOptions) => Promise<Result>;

/** Like `Promise.all`, but once the caller hears of a failure, none of them still uses a file or a buffer. */
export async function allEnded<const All extends readonly unknown[]>(
  all: All,
): Promise<{ -readonly [Index in keyof All]: Awaited<All[Index]> }> {
  await Promise.allSettled(all);
  return Promise.all(all);
}

/** The failure of one stops the other. The progress of `second` is reported only once `first` has ended. */
export function sideBySide<First, Second>(
  { signal, onProgress }: OperationOptions,
  first: Work<First>,
  second: Work<Second>,
): Promise<[First, Second]> {
  const failure = new AbortController();
  const stopped = AbortSignal.any([failure.signal, ...(signal ? [signal] : [])]);
  const stop = (error: unknown): never => {
    failure.abort(error);
    throw stopped.reason;
  };
  let isAlone = false;
  return allEnded([
    first({ signal: stopped, onProgress }).then((result) => ((isAlone = true), result), stop),
    second({ signal: stopped, onProgress: (progress) => isAlone && onProgress?.(progress) }).catch(stop),
  ]);
}
