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
import { type Memo, MemoUse } from "./blocks/memo.js";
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
  /** Keep a memo of the blocks' hashes, and use the earlier one if there is any. */
  readonly memo?: { readonly earlier: Memo | null };
  readonly output: Output | null;
}

export interface BatchResult<Data extends Extent = Extent> {
  /** The blocks that are not all zeros. */
  readonly data: readonly Data[];
  readonly subtrees: readonly Subtree[];
  readonly hashes: Hashes | null;
  /** For the next memo. */
  readonly records?: Uint8Array;
}

/** Reads, hashes and writes a batch while it is in one core's cache. */
export class BatchWorker {
  static readonly role = "batch";
  #otherMemory: Buffer | undefined;
  readonly #memo: MemoUse | null;

  constructor(private readonly job: BatchJob) {
    this.#memo = job.memo && job.blockKey ? new MemoUse(job.blockKey, job.memo.earlier) : null;
  }

  /** For a batch whose bytes nobody else needs: they pass through a buffer that stays in the processor's cache. */
  scan(runs: readonly Piece[]): BatchResult {
    const data: Extent[] = [];
    const fold = new MerkleFold(this.job.domain);
    let hashes = "";
    for (const plan of planBatches(runs, SCAN_LEAVES)) {
      const part = { ...plan, memory: scanMemory };
      const found = this.#examine(part, false);
      hashes += this.#hash(part, found, fold);
      appendAll(data, found);
    }
    return this.#result(data, fold, hashes);
  }

  /** With `isRead`, the runs that lie in files are in the batch already. */
  async process(batch: Batch, isRead: boolean, isWholeDisk: boolean): Promise<BatchResult<Placed>> {
    const { hash, output } = this.job;
    const data = this.#examine(batch, isRead);
    if (output) writeBatch(output, batch, data);
    // The device can then do its part while this hashes.
    const syncing = output && hash && isWholeDisk && syncData(output.fd);
    const fold = new MerkleFold(this.job.domain);
    const result = this.#result(data, fold, this.#hash(batch, data, fold));
    await syncing;
    return result;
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

  /** Adds the leaves to `fold`, and gives the blocks' hashes in base64, as far as the job asks for either. */
  #hash(batch: Batch, data: readonly Placed[], fold: MerkleFold): string {
    const { hash, blockKey } = this.job;
    const leafHashes = hash ? hashLeaves(batch, data, fold) : [];
    return blockKey ? hashEachBlock(blockKey, batch.memory, data, this.#memo, leafHashes) : "";
  }

  #result<Data extends Extent>(data: readonly Data[], { subtrees }: MerkleFold, text: string): BatchResult<Data> {
    const hashes = this.job.blockKey && hashesFrom(Buffer.from(text, "base64"));
    return { data, subtrees, hashes, records: this.#memo?.takeRecords() };
  }
}

function hashLeaves({ memory, leaves }: Batch, data: readonly Placed[], fold: MerkleFold): string[] {
  const hashes = leaves.map(() => "");
  let index = 0;
  for (const run of data) {
    index = Math.max(index, Math.floor((run.at - HEADROOM) / LEAF_SIZE));
    for (; HEADROOM + index * LEAF_SIZE < run.at + run.length; index++) {
      hashes[index] = fold.addLeaf(leaves[index] as number, memory, HEADROOM + index * LEAF_SIZE);
    }
  }
  return hashes;
}
