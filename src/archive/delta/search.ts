// Finds a file's blocks in a delta's base, wherever they lie.
import { blocksOf, type Disk } from "../../disk/disk.js";
import { appendAll, endOf, type Extent, firstEndingAfter, subtract } from "../../disk/extents.js";
import { BLOCK } from "../../disk/units.js";
import { blockCount, newBlockKey } from "../../pipeline/blocks/hash.js";
import { findBlocks } from "../../pipeline/blocks/match.js";
import { type HashedBlocks, hashBlocks } from "../../pipeline/blocks/pass.js";
import { type BlockRun, encodeRuns, Runs } from "../../pipeline/blocks/runs.js";
import { BlockTable } from "../../pipeline/blocks/table.js";
import type { OperationOptions } from "../../progress.js";
import { firstBlocksOf } from "./base.js";
import { MAX_COPIES } from "./copies.js";

export interface FileDelta {
  /** The Merkle root of the whole file. */
  readonly root: string;
  /** What is taken from the base, if anything is. */
  readonly copies: Buffer | null;
  /** What has to be stored. */
  readonly map: readonly Extent[];
}

export class BaseSearch {
  /** Nobody ever learns it, so no guest can aim at it. What is found does not depend on it, so a delta's bytes do not. */
  readonly #key = newBlockKey();
  readonly #table: BlockTable;
  /** Ranges of places in the table, each with the base's block where it begins. */
  readonly #spans: Array<{ offset: number; length: number; block: number }> = [];

  private constructor(
    disks: readonly Disk[],
    private readonly options: OperationOptions,
  ) {
    const most = disks.reduce((sum, { pieces, size }) => sum + blockCount(blocksOf(pieces, size)), 0);
    this.#table = new BlockTable(most);
  }

  /** Reads the base's disks, and gives their Merkle roots too. */
  static async in(disks: readonly Disk[], options: OperationOptions): Promise<[BaseSearch, string[]]> {
    const search = new BaseSearch(disks, options);
    const starts = firstBlocksOf(disks);
    const roots: string[] = [];
    for (const [index, disk] of disks.entries())
      roots.push(await search.#scan(disk, (blocks) => search.#learn(blocks, starts[index] as number)));
    return [search, roots];
  }

  /** How many the base has. */
  get blocks(): number {
    return this.#table.size;
  }

  async deltaOf(disk: Disk, mostCopies: number = MAX_COPIES): Promise<FileDelta> {
    const [found, data] = [new Runs(), [] as Extent[]];
    const root = await this.#scan(disk, (blocks) => {
      appendAll(data, blocks.data);
      findBlocks(this.#table, blocks, found);
    });
    const copies = longest(this.#inBase(found), mostCopies);
    const copied = Array.from(copies, ({ block, count }) => ({ offset: block * BLOCK, length: count * BLOCK }));
    return { root, copies: copies.length > 0 ? Buffer.from(encodeRuns(copies)) : null, map: subtract(data, copied) };
  }

  #scan(disk: Disk, take: (blocks: HashedBlocks) => void): Promise<string> {
    return hashBlocks(disk, { phase: "scanning", key: this.#key, withBytes: false, take }, this.options);
  }

  #learn({ data, hashes }: HashedBlocks, firstBlock: number): void {
    let place = this.#table.add(hashes);
    for (const { offset, length } of data) {
      const count = Math.ceil(length / BLOCK);
      this.#spans.push({ offset: place, length: count, block: firstBlock + offset / BLOCK });
      place += count;
    }
  }

  #inBase(found: Runs): Runs {
    const runs = new Runs();
    for (const { block, count, place } of found) {
      for (let index = firstEndingAfter(this.#spans, place); ; index++) {
        const span = this.#spans[index];
        if (!span || span.offset >= place + count) break;
        const from = Math.max(place, span.offset);
        runs.append(block + from - place, Math.min(place + count, endOf(span)) - from, span.block + from - span.offset);
      }
    }
    return runs;
  }
}

/** The blocks of the runs that are dropped get stored. */
function longest(runs: Runs, most: number): Runs {
  if (runs.length <= most) return runs;
  const counts = Uint32Array.from(runs, ({ count }: BlockRun) => count).toSorted();
  const shortest = counts[runs.length - most] as number;
  let ties = counts.lastIndexOf(shortest) + 1 - (runs.length - most);
  const kept = new Runs();
  for (const { block, count, place } of runs)
    if (count > shortest || (count === shortest && ties-- > 0)) kept.append(block, count, place);
  return kept;
}
