// Puts a file together from blocks that arrive in no order. A leaf that arrives whole is hashed as it is written, so only
// the others have to be read again.
import { type Disk, type Piece, restrict, without } from "../disk/disk.js";
import { type Extent, roundedOut, subtract, totalLength, unite } from "../disk/extents.js";
import { withSources } from "../disk/source-file.js";
import { BLOCK, LEAF_SIZE } from "../disk/units.js";
import { type Placed, planBatches } from "../pipeline/batch.js";
import { withBatchMemory } from "../pipeline/batch-memory.js";
import type { BatchResult } from "../pipeline/batch-worker.js";
import type { Subtree } from "../pipeline/merkle.js";
import type { OutputFile } from "../pipeline/output-file.js";
import { passOver } from "../pipeline/pass.js";
import type { OperationOptions } from "../progress.js";
import type { Delivery } from "./packs/worker.js";

/** Triples of a first block in the source, a count, and a first block in the file. They ascend in the file. */
type Moves = readonly number[];

export class Assembly {
  readonly #subtrees: Subtree[] = [];
  readonly #hashed: Extent[] = [];

  /** `outline` says where the file will have data. */
  constructor(
    private readonly outline: Disk,
    private readonly file: OutputFile,
    private readonly hash: boolean,
    private readonly advance: (bytes: number) => void,
  ) {}

  /** Has `deliver` carry out the moves on some thread. */
  async add(moves: Moves, deliver: (delivery: Delivery) => Promise<BatchResult<Placed>>): Promise<void> {
    const { outline, file, hash } = this;
    const given = { size: outline.size, pieces: piecesMoved(moves, outline.size) };
    const others = subtract(restrict(outline, leavesOf(given.pieces)).pieces, given.pieces);
    const [plan = { leaves: [], runs: [] }] = planBatches(without(given, leavesOf(others)).pieces);
    const whole = leavesOf(plan.runs);
    const job = { size: outline.size, hash, blockKey: null, output: file.output };
    await withBatchMemory(async (memory) => {
      const batch = { ...plan, memory };
      const { data, subtrees } = await deliver({ job, batch, loose: without(given, whole).pieces });
      await file.finishBatch(batch, data);
      this.#subtrees.push(...subtrees);
      this.#hashed.push(...whole);
    });
    this.advance(totalLength(roundedOut(given.pieces, BLOCK)));
  }

  /** The Merkle root of the finished file, which is at `path`. */
  root(path: string, options: OperationOptions): Promise<string> {
    const known = this.#subtrees.toSorted((a, b) => a.first - b.first);
    return withSources(async (sources) => {
      const rest = without(await sources.open(path, options.signal), unite(this.#hashed));
      return (await passOver(rest, { phase: "verifying", hash: true, known }, options)).root as string;
    });
  }
}

function leavesOf(extents: readonly Extent[]): Extent[] {
  return roundedOut(extents, LEAF_SIZE);
}

/** A file may end inside its last block. */
function piecesMoved(moves: Moves, size: number): Piece[] {
  return Array.from({ length: moves.length / 3 }, (_, index) => {
    const [from, count, to] = moves.slice(3 * index, 3 * index + 3) as [number, number, number];
    const offset = to * BLOCK;
    return { offset, length: Math.min(count * BLOCK, size - offset), file: null, fileOffset: from * BLOCK };
  });
}
