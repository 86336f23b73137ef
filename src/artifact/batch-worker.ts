import {
  appendAll,
  type Batch,
  planBatches,
  BATCH_BYTES,
  bufferOf,
  bytesOf,
  fillFromFiles,
  HEADROOM,
  nonZeroBlocks,
  type Placed,
  readAlongside,
  selectBlocks,
  WINDOW,
} from "../disk/batch.js";
import { BLOCK, type Piece } from "../disk/disk.js";
import type { Extent } from "../disk/extents.js";
import { type Output, writeFully } from "../disk/output-file.js";
import { hashLeaf, MerkleFold, type Subtree } from "./merkle.js";

const SCAN_WINDOWS = 4;
const scanMemory = new Uint8Array(HEADROOM + SCAN_WINDOWS * WINDOW);

export interface BatchJob {
  readonly size: number;
  readonly hash: boolean;
  readonly output: Output | null;
}

export interface BatchResult {
  /** The blocks that are not all zeros. */
  readonly data: readonly Extent[];
  readonly subtrees: readonly Subtree[];
}

/** Reads, hashes and writes a batch while it is in one core's cache. */
export class BatchWorker {
  static readonly role = "batch";
  #otherMemory: Buffer | undefined;

  constructor(private readonly job: BatchJob) {}

  /** For a batch whose bytes nobody else needs: they pass through a buffer that stays in the core's own cache. */
  scan({ runs }: Pick<Batch, "runs">): BatchResult {
    const data: Extent[] = [];
    const fold = new MerkleFold(Math.floor((runs[0]?.offset ?? 0) / WINDOW));
    for (const part of planBatches(runs, SCAN_WINDOWS))
      appendAll(data, this.#examine({ ...part, memory: scanMemory }, fold));
    return { data, subtrees: fold.subtrees };
  }

  process(batch: Batch): BatchResult {
    const { size, output } = this.job;
    const { memory, runs, windows } = batch;
    const fold = new MerkleFold(windows[0]);
    const data = this.#examine(batch, fold);
    if (output) {
      const unshared =
        output.sharedFd === null
          ? data
          : nonZeroBlocks(
              memory,
              runs.filter((run) => run.file?.fd !== output.sharedFd),
              size,
            );
      for (const run of unshared) writeFully(output.fd, bytesOf(memory, run), run.offset);
    }
    return { data, subtrees: fold.subtrees };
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

  #examine(batch: Batch, fold: MerkleFold): Placed[] {
    fillFromFiles(batch);
    const data = nonZeroBlocks(batch.memory, batch.runs, this.job.size);
    if (this.job.hash) hashWindows(batch, data, fold);
    return data;
  }
}

function hashWindows({ memory, windows }: Batch, data: readonly Placed[], fold: MerkleFold): void {
  const buffer = bufferOf(memory);
  let index = 0;
  for (const run of data) {
    index = Math.max(index, Math.floor((run.at - HEADROOM) / WINDOW));
    for (; HEADROOM + index * WINDOW < run.at + run.length; index++) {
      fold.add({ first: windows[index] as number, level: 0, hash: hashLeaf(buffer, HEADROOM + index * WINDOW) });
    }
  }
}
