import { pause } from "./abort.js";

const RETRIES = 3;
/** A server that asks for a longer wait is not awaited. */
export const LONGEST_WAIT_MS = 30_000;
const PASSING_STATUSES = [408, 500, 502, 503, 504];

/** The milliseconds in a Retry-After header. */
export function waitAskedBy(header: string | null | undefined): number {
  const asked = header ?? "0";
  return Math.max(0, /^\d+$/.test(asked) ? Number(asked) * 1000 : Date.parse(asked) - Date.now() || 0);
}

/**
 * Repeats a read after a passing fault. A write is repeated only after 429, which says that nothing was done.
 * Gives the last reply, whatever its status. Pauses double, and a server that asks for over `maxWaitMs` is not awaited.
 */
export async function withRetries<Reply extends Pick<Response, "status" | "headers">>(
  send: () => Promise<Reply>,
  signal: AbortSignal | undefined,
  { writes = false, pauseMs = 250, maxWaitMs = LONGEST_WAIT_MS } = {},
): Promise<Reply> {
  for (let attempt = 0; ; attempt++) {
    // fetch reports a failed connection as a TypeError.
    const reply = await send().catch((error: unknown) =>
      error instanceof TypeError && !writes && attempt < RETRIES ? null : Promise.reject(error),
    );
    const askedMs = waitAskedBy(reply?.headers.get("retry-after"));
    const passing = reply && (reply.status === 429 || (!writes && PASSING_STATUSES.includes(reply.status)));
    if (reply && (!passing || attempt === RETRIES || askedMs > maxWaitMs)) return reply;
    await pause(askedMs + pauseMs * 2 ** attempt * (1 + Math.random()), signal);
  }
}
