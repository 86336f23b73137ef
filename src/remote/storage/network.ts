// What is tried again, and how an answer is read. Every storage behind a network shares this.
import type { Readable } from "node:stream";
import retry from "p-retry";
import { pause } from "../../abort.js";
import { hasCode } from "../../errors.js";
import { LONGEST_WAIT_MS } from "../../http.js";
import { copyInto } from "../../pipeline/batch.js";
import { FIRST_PAUSE_MS, SILENCE_MS } from "./timeouts.js";

/** Pauses of 3 to 6 seconds in all. */
const BACKOFF = { retries: 5, minTimeout: FIRST_PAUSE_MS, randomize: true };
const PASSING_STATUSES = new Set([408, 429, 500, 502, 503, 504]);

export function isPassingStatus(status: number | undefined): boolean {
  return PASSING_STATUSES.has(status as number);
}

/** Silence is not tried again, so a silent server holds an operation for one minute and not for several. */
export function withBackoff<Result>(
  attempt: (number: number) => Promise<Result>,
  isPassing: (error: unknown) => boolean,
  signal: AbortSignal | undefined,
): Promise<Result> {
  return retry(attempt, {
    ...BACKOFF,
    signal,
    shouldRetry: ({ error, attemptNumber }) =>
      isPassing(error)
        ? waitAsAsked(error, signal)
        : // Node gives up on each of a host's addresses but the last in under a second, with ETIMEDOUT.
          hasCode(error, "ECONNRESET", "EPIPE", "EAI_AGAIN", "ETIMEDOUT") ||
          // More often a wrong address than a server that is starting.
          (hasCode(error, "ECONNREFUSED") && attemptNumber < 3),
  });
}

/** False if the server asked for too long a wait. */
async function waitAsAsked(
  { waitMs = 0 }: Error & { waitMs?: number },
  signal: AbortSignal | undefined,
): Promise<boolean> {
  if (waitMs > LONGEST_WAIT_MS) return false;
  await pause(waitMs, signal);
  return true;
}

/**
 * The bytes of an object from `start` to `end`, or to its own end. When a connection breaks, it goes on from there.
 * `request` gives the bytes from an offset, and `retrying` repeats an attempt that brought nothing.
 */
export async function* resuming(
  start: number,
  end: number,
  request: (offset: number) => Promise<AsyncGenerator<Buffer, void, void> | null>,
  retrying: <Result>(attempt: () => Promise<Result>) => Promise<Result>,
): AsyncGenerator<Buffer> {
  for (let offset = start; offset < end;) {
    const from = offset;
    const begun = await retrying(async () => {
      const chunks = await request(from);
      return chunks && { chunks, first: await chunks.next() };
    });
    if (!begun) return;
    try {
      for (let next = begun.first; !next.done; next = await begun.chunks.next()) {
        if (offset < end) yield next.value.subarray(0, end - offset);
        // An answer that ends just there is read to its end, which keeps its connection.
        if ((offset += next.value.length) > end) break;
      }
      return;
    } catch (error) {
      if (!hasCode(error, "ECONNRESET")) throw error;
    } finally {
      await begun.chunks.return();
    }
  }
}

/** A client's own timeout ends with the headers. Time that the reader takes does not count. */
export async function* withoutSilence(body: Readable): AsyncGenerator<Buffer, void, void> {
  const watch = (): NodeJS.Timeout =>
    setTimeout(() => body.destroy(new Error("the server stopped sending")), SILENCE_MS).unref();
  let timer = watch();
  try {
    for await (const chunk of body) {
      clearTimeout(timer);
      yield chunk;
      timer = watch();
    }
  } finally {
    clearTimeout(timer);
  }
}

/** Not `stream/consumers`, which copies twice, through a Blob. */
export async function collected(chunks: AsyncIterable<Buffer>, into?: Buffer): Promise<Buffer> {
  const all: Buffer[] = [];
  let filled = 0;
  for await (const chunk of chunks) {
    if (into) copyInto(into, chunk, filled);
    else all.push(chunk);
    filled += chunk.length;
  }
  return into?.subarray(0, filled) ?? Buffer.concat(all);
}

/** The value of a Range header. A whole object needs none. */
export function rangeOf(offset: number, end: number): string | undefined {
  if (Number.isSafeInteger(end)) return `bytes=${offset}-${end - 1}`;
  return offset === 0 ? undefined : `bytes=${offset}-`;
}
