// The buffers that batches pass through. All threads share them, and a device can transfer straight to them.
import { BATCH_BYTES, HEADROOM } from "./batch.js";
import { addressOf, prepareForDevice } from "../os/system.js";

const BUFFER_BYTES = HEADROOM + BATCH_BYTES;
/** Enough to get a mapping of their own from malloc, so that advice about them applies to nothing else. */
const BUFFERS_AT_A_TIME = 8;
/** A buffer that lay partly outside whole ones would reach the device in hundreds of segments. */
const HUGE_PAGE = 2 << 20;

/** For the whole process, unless stalled streams hold them all. */
const SHARED_BUFFERS = 10;
/** If none comes back for this long, there is one more from then on, so that a stalled stream starves no other work. */
const STANDSTILL_MS = 100;

/** None is ever dropped: shared memory is freed only once every thread has collected its garbage, so it would pile up. */
const spare: Uint8Array[] = [];
const waiting: Array<() => void> = [];
let [lent, capacity] = [0, SHARED_BUFFERS];
let standstill: NodeJS.Timeout | undefined;

/** Then work that has a buffer does not ask for another. */
export function buffersAreScarce(): boolean {
  return lent >= SHARED_BUFFERS;
}

/** Lends a buffer until `work` settles, to callers in their order. One that was never lent is not resident. */
export async function withBatchMemory<Result>(work: (memory: Uint8Array) => Promise<Result>): Promise<Result> {
  await new Promise<void>((granted) => {
    waiting.push(granted);
    grant();
  });
  if (spare.length === 0) allocate();
  const memory = spare.pop() as Uint8Array;
  try {
    return await work(memory);
  } finally {
    spare.push(memory);
    lent--;
    grant();
  }
}

function grant(): void {
  for (; waiting.length > 0 && lent < capacity; lent++) {
    waiting.shift()?.();
    clearTimeout(standstill);
    standstill = undefined;
  }
  if (waiting.length === 0) return;
  standstill ??= setTimeout(() => {
    capacity++;
    grant();
  }, STANDSTILL_MS);
}

function allocate(): void {
  const length = Math.ceil((BUFFERS_AT_A_TIME * BUFFER_BYTES) / HUGE_PAGE) * HUGE_PAGE;
  const whole = new Uint8Array(new SharedArrayBuffer(HUGE_PAGE + length));
  const aligned = whole.subarray(HUGE_PAGE - (addressOf(whole) % HUGE_PAGE)).subarray(0, length);
  prepareForDevice(aligned);
  for (let index = BUFFERS_AT_A_TIME; index-- > 0;)
    spare.push(aligned.subarray(index * BUFFER_BYTES, (index + 1) * BUFFER_BYTES));
}
