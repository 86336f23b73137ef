// Puts a file together from blocks that arrive in no order. A leaf that arrives whole is hashed as it is written, so only
// the others have to be read again.
import { type Disk, type Piece, without } from "../disk/disk.js";
import { type Extent, roundedOut, unite } from "../disk/extents.js";
import { withSources } from "../disk/source-file.js";
import { BLOCK, LEAF_SIZE } from "../disk/units.js";
import { type BatchPlan, type Placed, planBatches } from "../pipeline/batch.js";
import { withBatchMemory } from "../pipeline/batch-memory.js";
import type { BatchResult } from "../pipeline/batch-worker.js";
import type { Subtree } from "../pipeline/merkle.js";
import type { OutputFile } from "../pipeline/output-file.js";
import { passOver } from "../pipeline/pass.js";
import type { OperationOptions } from "../progress.js";
import { allEnded } from "../together.js";
import type { Delivery } from "./packs/worker.js";

/** Triples of a first block in the source, a count, and a first block in the file. They ascend in the file. */
type Moves = readonly number[];

const LEAF_BLOCKS = LEAF_SIZE / BLOCK;

export class Assembly {
  readonly #subtrees: Subtree[] = [];
  readonly #hashed: Extent[] = [];
  /** For each leaf that has a hole, how many blocks it has. */
  readonly #partial = new Map<number, number>();

  /** `outline` says where the file will have data. */
  constructor(
    private readonly outline: Disk,
    private readonly file: OutputFile,
    private readonly hash: boolean,
    private readonly advance: (bytes: number) => void,
  ) {
    for (const { offset, length } of outline.pieces) {
      const [first, end] = [offset / BLOCK, Math.ceil((offset + length) / BLOCK)];
      const middle = Math.min(end, Math.ceil(first / LEAF_BLOCKS) * LEAF_BLOCKS);
      const tail = Math.max(middle, end - (end % LEAF_BLOCKS));
      if (first < middle) countByLeaf(this.#partial, first, middle - first);
      if (tail < end) countByLeaf(this.#partial, tail, end - tail);
    }
  }

  /** Has `deliver` carry out the moves on some thread. Blocks that the file repeats can make it take several calls, in a row. */
  async add(moves: Moves, deliver: (delivery: Delivery) => Promise<BatchResult<Placed>>): Promise<void> {
    const { outline, file, hash } = this;
    const { whole, loose, blocks } = this.#sorted(moves);
    const plans = whole.length > 0 ? planBatches(whole) : [{ leaves: [], runs: [] }];
    const job = { size: outline.size, hash, blockKey: null, output: file.output };
    const carryOut = (plan: BatchPlan): Promise<void> =>
      withBatchMemory(async (memory) => {
        const batch = { ...plan, memory };
        const { data, subtrees } = await deliver({ job, batch, loose: loose.splice(0) });
        await file.finishBatch(batch, data);
        this.#subtrees.push(...subtrees);
        this.#hashed.push(...roundedOut(plan.runs, LEAF_SIZE));
      });
    await allEnded(Array.from(plans, carryOut));
    this.advance(blocks * BLOCK);
  }

  /** The Merkle root of the finished file, which is at `path`. */
  root(path: string, options: OperationOptions): Promise<string> {
    const known = this.#subtrees.toSorted((a, b) => a.first - b.first);
    return withSources(async (sources) => {
      const rest = without(await sources.open(path, options.signal), unite(this.#hashed));
      return (await passOver(rest, { phase: "verifying", hash: true, known }, options)).root as string;
    });
  }

  /** Parts the moves into those that complete a leaf and the others. */
  #sorted(moves: Moves): { whole: Piece[]; loose: Piece[]; blocks: number } {
    const given = new Map<number, number>();
    for (let at = 0; at < moves.length; at += 3) countByLeaf(given, moves[at + 2] as number, moves[at + 1] as number);
    const leaves = new Set(
      [...given.keys()].filter((leaf) => given.get(leaf) === (this.#partial.get(leaf) ?? LEAF_BLOCKS)),
    );
    const sorted = { whole: [] as Piece[], loose: [] as Piece[], blocks: 0 };
    for (let at = 0; at < moves.length; at += 3) {
      const shift = (moves[at] as number) - (moves[at + 2] as number);
      const end = (moves[at + 2] as number) + (moves[at + 1] as number);
      sorted.blocks += moves[at + 1] as number;
      for (let block = moves[at + 2] as number, leaf = Math.floor(block / LEAF_BLOCKS); block < end;) {
        const isWhole = leaves.has(leaf);
        while (++leaf * LEAF_BLOCKS < end && leaves.has(leaf) === isWhole);
        const offset = block * BLOCK;
        const fileOffset = (block + shift) * BLOCK;
        block = Math.min(end, leaf * LEAF_BLOCKS);
        // A file may end inside its last block.
        const length = Math.min(block * BLOCK, this.outline.size) - offset;
        (isWhole ? sorted.whole : sorted.loose).push({ offset, length, file: null, fileOffset });
      }
    }
    return sorted;
  }
}

function countByLeaf(counts: Map<number, number>, block: number, count: number): void {
  for (let leaf = Math.floor(block / LEAF_BLOCKS); leaf * LEAF_BLOCKS < block + count; leaf++) {
    const inside = Math.min(block + count, (leaf + 1) * LEAF_BLOCKS) - Math.max(block, leaf * LEAF_BLOCKS);
    counts.set(leaf, (counts.get(leaf) ?? 0) + inside);
  }
}
