import {
  type Batch,
  BATCH_BYTES,
  bufferOf,
  fillFromFiles,
  HEADROOM,
  nonZeroBlocks,
  type Placed,
  readAlongside,
  selectBlocks,
  WINDOW,
} from "../disk/batch.js";
import { BLOCK, type Piece } from "../disk/disk.js";
import { type Output, writeBlocks } from "../disk/output-file.js";
import { hashLeaf, MerkleFold, type Subtree } from "./merkle.js";

export interface BatchJob {
  readonly size: number;
  readonly hash: boolean;
  readonly output: Output | null;
}

export interface BatchResult {
  /** The blocks that are not all zeros. */
  readonly data: readonly Placed[];
  readonly subtrees: readonly Subtree[];
}

/** Reads, hashes and writes a batch while it is in one core's cache. */
export class BatchWorker {
  static readonly role = "batch";
  #otherMemory: Buffer | undefined;

  constructor(private readonly job: BatchJob) {}

  async process(batch: Batch): Promise<BatchResult> {
    const { size, hash, output } = this.job;
    await fillFromFiles(batch);
    const data = nonZeroBlocks(batch.memory, batch.runs, size);
    const subtrees = hash ? hashWindows(batch, data) : [];
    if (output) {
      const unshared = batch.runs.filter((run) => run.file?.fd !== output.sharedFd);
      await writeBlocks(
        output,
        batch.memory,
        output.sharedFd === null ? data : nonZeroBlocks(batch.memory, unshared, size),
      );
    }
    return { data, subtrees };
  }

  /** The blocks of a processed batch that differ in another disk, whose pieces over the same ranges are `other`. */
  compare(batch: Batch, other: readonly Piece[]): Placed[] {
    const [ours, theirs] = [
      bufferOf(batch.memory),
      (this.#otherMemory ??= Buffer.allocUnsafeSlow(HEADROOM + BATCH_BYTES)),
    ];
    readAlongside(theirs, batch.windows, other);
    return selectBlocks(batch.runs, this.job.size, (at) => ours.compare(theirs, at, at + BLOCK, at, at + BLOCK) !== 0);
  }
}

function hashWindows({ memory, windows }: Batch, data: readonly Placed[]): Subtree[] {
  const buffer = bufferOf(memory);
  let fold: MerkleFold | undefined;
  let index = 0;
  for (const run of data) {
    for (
      index = Math.max(index, Math.floor((run.at - HEADROOM) / WINDOW));
      HEADROOM + index * WINDOW < run.at + run.length;
      index++
    ) {
      const first = windows[index] as number;
      (fold ??= new MerkleFold(first)).add({ first, level: 0, hash: hashLeaf(buffer, HEADROOM + index * WINDOW) });
    }
  }
  return fold?.subtrees ?? [];
}
