import { type Batch, type BatchPlan, planBatches } from "./batch.js";
import { buffersAreScarce, withBatchMemory } from "./batch-memory.js";
import type { Piece } from "../disk/disk.js";
import { totalLength } from "../disk/extents.js";
import { LEAF_SIZE } from "../disk/units.js";

/** Batches in flight for one operation: enough for each thread, and for a queue at the device. */
const DEPTH = 8;
/** For a pass whose last stage has a queue, and much memory, of its own. */
export const SHALLOW = 6;
/** A batch that needs no buffer can be larger, which takes fewer messages. */
const LEAVES_WITHOUT_BUFFER = 256;

export type Stage<Unit = Batch> = (batch: Unit) => unknown;

/**
 * Takes each batch through `stages` in turn, several batches at a time.
 * A stage is started on batches in the disk's order, without waiting for the earlier ones to finish it.
 * After a failure, later batches may still be running: the caller stops its actors before it closes any file.
 */
export function runPipeline(pieces: readonly Piece[], stages: readonly Stage[], depth: number = DEPTH): Promise<void> {
  const enter = chained(stages);
  return drain(
    planBatches(pieces),
    (plan) => withBatchMemory((memory) => enter({ ...plan, memory })),
    (count) => count >= depth || buffersAreScarce(),
  );
}

/** The same, for stages that pass no bytes to each other. */
export function runPipelineOfPlans(pieces: readonly Piece[], stages: ReadonlyArray<Stage<BatchPlan>>): Promise<void> {
  // Even a small disk is shared between two threads.
  const half = Math.ceil(effortOf(pieces) / LEAF_SIZE / 2);
  return drain(planBatches(pieces, Math.min(half, LEAVES_WITHOUT_BUFFER)), chained(stages), (count) => count >= DEPTH);
}

/** Roughly the bytes that a pass goes through: the smallest piece can cost a whole leaf. */
export function effortOf(pieces: readonly Piece[]): number {
  return totalLength(pieces) + pieces.length * LEAF_SIZE;
}

function chained<Unit>(stages: ReadonlyArray<Stage<Unit>>): (batch: Unit) => Promise<unknown> {
  const started: Array<Promise<unknown> | undefined> = [];
  return (batch) => {
    let work: Promise<unknown> = Promise.resolve();
    stages.forEach((stage, index) => {
      const earlier = started[index];
      const start = work.then(() => earlier).then(() => ({ running: stage(batch) }));
      started[index] = start;
      work = start.then(({ running }) => running);
    });
    return work;
  };
}

async function drain(
  plans: Iterable<BatchPlan>,
  start: (plan: BatchPlan) => Promise<unknown>,
  areEnough: (inFlight: number) => boolean,
): Promise<void> {
  const inFlight: Array<Promise<unknown>> = [];
  for (const plan of plans) {
    while (inFlight.length > 0 && areEnough(inFlight.length)) await inFlight.shift();
    const done = start(plan);
    // A failure is reported when this batch's turn to be awaited comes.
    done.catch(() => {});
    inFlight.push(done);
  }
  while (inFlight.length > 0) await inFlight.shift();
}
