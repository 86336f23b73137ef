// One pass over a disk's data. Create, verify, save and load are all this, with different stages around it.
import type { Batch, BatchPlan, Placed } from "./batch.js";
import type { Hashes } from "./blocks/hash.js";
import type { Memos } from "./blocks/memo.js";
import { DirectReader } from "./direct.js";
import { blocksOf, type Disk, restrict } from "../disk/disk.js";
import { appendAll, type Extent, totalLength } from "../disk/extents.js";
import { type OutputFile, withOutput } from "./output-file.js";
import { effortOf, runPipeline, runPipelineOfPlans, type Stage } from "./stages.js";
import { Actor, idlestOf, lanesFor } from "../pool/threads.js";
import { meter, type OperationOptions } from "../progress.js";
import { type BatchResult, BatchWorker } from "./batch-worker.js";
import { MerkleFold, type Subtree } from "./merkle.js";
import { isInPlace } from "./write.js";

export interface Pass {
  /** Named in progress reports. */
  readonly phase: string;
  /** Compute the Merkle root. */
  readonly hash: boolean;
  /** The name that the tree is hashed under, if not that of a layer's. */
  readonly domain?: string;
  /** The hashes, in order, of leaves that the disk leaves out although they are not zeros. */
  readonly known?: readonly Subtree[];
  /** Write the disk to this new file, with holes for its zeros, and sync it. */
  readonly copyTo?: string | null;
  /** Find the blocks that differ from this disk, among those that the first has pieces in. */
  readonly compareWith?: Disk;
  /** Hash each block. See `hashBlocks`. */
  readonly blocks?: {
    readonly key: Uint8Array;
    readonly withBytes: boolean;
    readonly memos?: Memos;
    readonly take: (data: readonly Extent[], hashes: Hashes, batch: BatchPlan) => unknown;
  };
  /** Stages that supply the pieces which come from a stream. */
  readonly before?: readonly Stage[];
  /** Sees the blocks of each batch that are not all zeros. */
  readonly onData?: (data: readonly Extent[], batch: BatchPlan) => void;
  /** Stages that take the finished batches. */
  readonly after?: readonly Stage[];
  /** How many batches may be in flight, if fewer than usual. */
  readonly depth?: number;
}

export interface PassResult {
  readonly root: string | null;
  readonly different: Extent[];
}

export function passOver(disk: Disk, pass: Pass, options: OperationOptions): Promise<PassResult> {
  options.signal?.throwIfAborted();
  // Threads take a while to start.
  lanesFor(effortOf(disk.pieces));
  if (!pass.copyTo) return run(disk, pass, null, options);
  return withOutput(pass.copyTo, disk, async (copy) => {
    const isShared = disk.pieces.every((piece) => isInPlace(piece, copy.output.sharedFd));
    return isShared && !pass.hash && !pass.before ? { root: null, different: [] } : run(disk, pass, copy, options);
  });
}

async function run(disk: Disk, pass: Pass, copy: OutputFile | null, options: OperationOptions): Promise<PassResult> {
  const reader = await DirectReader.for(disk);
  const total = totalLength(disk.pieces);
  const advance = meter(options, pass.phase, total);
  const job = {
    size: disk.size,
    hash: pass.hash,
    domain: pass.domain,
    blockKey: pass.blocks?.key ?? null,
    memo: pass.blocks?.memos && { earlier: pass.blocks.memos.earlier },
    output: copy?.output ?? null,
  };
  const workers = lanesFor(effortOf(disk.pieces)).map((lane) => Actor.start(lane, BatchWorker, job, options.signal));
  const fold = new MerkleFold(pass.domain, pass.known);
  const different: Extent[] = [];
  const results = new WeakMap<BatchPlan, BatchResult & { differing?: readonly Placed[] }>();

  const scan = async (plan: BatchPlan): Promise<unknown> =>
    results.set(plan, await idlestOf(workers).call("scan", plan.runs));
  const process = async (batch: Batch): Promise<void> => {
    const isRead = reader !== null && (await reader.read(batch));
    const worker = idlestOf(workers);
    const result = await worker.call("process", batch, isRead, totalLength(batch.runs) === total);
    await copy?.finishBatch(batch, result.data);
    const other = pass.compareWith && restrict(pass.compareWith, blocksOf(batch.runs, disk.size)).pieces;
    results.set(batch, { ...result, differing: other && (await worker.call("compare", batch, other)) });
  };
  const collect = (batch: BatchPlan): unknown => {
    const { data = [], subtrees = [], hashes, records, differing = [] } = results.get(batch) ?? {};
    if (records) pass.blocks?.memos?.next.add(records);
    for (const subtree of subtrees) fold.add(subtree);
    appendAll(different, differing);
    pass.onData?.(data, batch);
    advance(totalLength(batch.runs));
    return hashes && pass.blocks?.take(data, hashes, batch);
  };

  try {
    advance(0);
    if (reader || copy || pass.compareWith || pass.blocks?.withBytes || pass.before || pass.after)
      await runPipeline(disk.pieces, [...(pass.before ?? []), process, collect, ...(pass.after ?? [])], pass.depth);
    else await runPipelineOfPlans(disk.pieces, [scan, collect]);
    return { root: pass.hash ? fold.root(disk.size) : null, different };
  } finally {
    await Promise.all([...workers.map((worker) => worker.stop()), reader?.close()]);
  }
}
