import { allocateBatchMemory, type Batch, planBatches } from "./batch.js";
import type { Piece } from "./disk.js";
import { THREADS } from "./threads.js";

/** Batches in flight for one operation. */
const DEPTH = 2 * THREADS + 3;
/** For the whole process. An operation may always have one more, so that a stalled stream starves no other. */
const SHARED_BUFFERS = DEPTH + 3;

/** None is ever dropped: shared memory is freed only once every thread has collected its garbage, so it would pile up. */
const spare: Uint8Array[] = [];
let buffersInUse = 0;

export type Stage = (batch: Batch) => unknown;

/**
 * Takes each batch through `stages` in turn, several batches at a time.
 * A stage is started on batches in the disk's order, without waiting for the earlier ones to finish it.
 * After a failure, later batches may still be running: the caller stops its actors before it closes any file.
 */
export async function runPipeline(pieces: readonly Piece[], stages: readonly Stage[]): Promise<void> {
  const inFlight: Array<Promise<void>> = [];
  const started: Array<Promise<unknown> | undefined> = [];
  for (const plan of planBatches(pieces)) {
    while (inFlight.length >= DEPTH || (inFlight.length > 0 && buffersInUse >= SHARED_BUFFERS)) await inFlight.shift();
    buffersInUse++;
    const batch = { ...plan, memory: spare.pop() ?? allocateBatchMemory() };
    let work: Promise<unknown> = Promise.resolve();
    stages.forEach((stage, index) => {
      const earlier = started[index];
      const start = work.then(() => earlier).then(() => ({ running: stage(batch) }));
      started[index] = start;
      work = start.then(({ running }) => running);
    });
    const done = work.finally(() => {
      buffersInUse--;
      spare.push(batch.memory);
    }) as Promise<void>;
    // A failure is reported when this batch's turn to be awaited comes.
    done.catch(() => {});
    inFlight.push(done);
  }
  while (inFlight.length > 0) await inFlight.shift();
}
