import {
  type Batch,
  BATCH_BYTES,
  bufferOf,
  HEADROOM,
  nonZeroBlocks,
  type Placed,
  planBatches,
  readAlongside,
  readFromFiles,
  selectBlocks,
  zeroGaps,
} from "./batch.js";
import { type Hashes, hashEachBlock, hashesFrom } from "./blocks/hash.js";
import type { Piece } from "../disk/disk.js";
import { appendAll, type Extent } from "../disk/extents.js";
import { BLOCK, LEAF_SIZE } from "../disk/units.js";
import { syncData } from "../os/write.js";
import { type Output, writeBatch } from "./write.js";
import { MerkleFold, type Subtree } from "./merkle.js";

const SCAN_LEAVES = 16;
const scanMemory = new Uint8Array(HEADROOM + SCAN_LEAVES * LEAF_SIZE);

export interface BatchJob {
  readonly size: number;
  readonly hash: boolean;
  readonly domain?: string;
  /** Hash each block with this key. */
  readonly blockKey: Uint8Array | null;
  readonly output: Output | null;
}

export interface BatchResult<Data extends Extent = Extent> {
  /** The blocks that are not all zeros. */
  readonly data: readonly Data[];
  readonly subtrees: readonly Subtree[];
  readonly hashes: Hashes | null;
}

/** Reads, hashes and writes a batch while it is in one core's cache. */
export class BatchWorker {
  static readonly role = "batch";
  #otherMemory: Buffer | undefined;

  constructor(private readonly job: BatchJob) {}

  /** For a batch whose bytes nobody else needs: they pass through a buffer that stays in the processor's cache. */
  scan(runs: readonly Piece[]): BatchResult {
    const data: Extent[] = [];
    const fold = new MerkleFold(this.job.domain);
    const { blockKey } = this.job;
    let hashes = "";
    for (const plan of planBatches(runs, SCAN_LEAVES)) {
      const part = { ...plan, memory: scanMemory };
      const found = this.#examine(part, false);
      if (this.job.hash) hashLeaves(part, found, fold);
      if (blockKey) hashes += hashEachBlock(blockKey, scanMemory, found);
      appendAll(data, found);
    }
    return { data, subtrees: fold.subtrees, hashes: blockKey && decoded(hashes) };
  }

  /** With `isRead`, the runs that lie in files are in the batch already. */
  async process(batch: Batch, isRead: boolean, isWholeDisk: boolean): Promise<BatchResult<Placed>> {
    const { hash, blockKey, output } = this.job;
    const data = this.#examine(batch, isRead);
    if (output) writeBatch(output, batch, data);
    // The device can then do its part while this hashes.
    const syncing = output && hash && isWholeDisk && syncData(output.fd);
    const fold = new MerkleFold(this.job.domain);
    if (hash) hashLeaves(batch, data, fold);
    const hashes = blockKey && decoded(hashEachBlock(blockKey, batch.memory, data));
    await syncing;
    return { data, subtrees: fold.subtrees, hashes };
  }

  /** The blocks of a processed batch that differ in another disk, whose pieces over the same ranges are `other`. */
  compare(batch: Batch, other: readonly Piece[]): Placed[] {
    const [ours, theirs] = [
      bufferOf(batch.memory),
      (this.#otherMemory ??= Buffer.allocUnsafeSlow(HEADROOM + BATCH_BYTES)),
    ];
    readAlongside(theirs, batch.leaves, other);
    return selectBlocks(batch.runs, this.job.size, (from, to) => {
      let at = from;
      while (at < to && ours.compare(theirs, at, at + BLOCK, at, at + BLOCK) !== 0) at += BLOCK;
      return at;
    });
  }

  #examine(batch: Batch, isRead: boolean): Placed[] {
    if (!isRead) readFromFiles(batch);
    zeroGaps(batch);
    return nonZeroBlocks(batch.memory, batch.runs, this.job.size);
  }
}

function decoded(hashes: string): Hashes {
  return hashesFrom(Buffer.from(hashes, "base64"));
}

function hashLeaves({ memory, leaves }: Batch, data: readonly Placed[], fold: MerkleFold): void {
  let index = 0;
  for (const run of data) {
    index = Math.max(index, Math.floor((run.at - HEADROOM) / LEAF_SIZE));
    for (; HEADROOM + index * LEAF_SIZE < run.at + run.length; index++) {
      fold.addLeaf(leaves[index] as number, memory, HEADROOM + index * LEAF_SIZE);
    }
  }
}
