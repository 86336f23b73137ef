// A place is the number of a block in a list of packs, counted through them all.
import { Runs } from "../pipeline/blocks/runs.js";
import type { Blob } from "./objects.js";

export interface Pack extends Blob {
  readonly blocks: number;
}

/** `count` blocks of a pack, from `first` on. */
export interface Stretch {
  readonly pack: Pack;
  readonly first: number;
  readonly count: number;
}

/** Says where a place is, and how many that follow it lie right behind it. */
export interface Locator {
  locate(place: number): Stretch;
}

/** Where the blocks of one file are. */
export interface FileMap {
  readonly runs: Runs;
  readonly places: Locator;
}

export class PackList implements Locator {
  readonly packs: Pack[] = [];
  readonly #starts: number[] = [];
  readonly #startByDigest = new Map<string, number>();
  #size = 0;

  constructor(packs: readonly Pack[] = []) {
    for (const pack of packs) this.append(pack);
  }

  /** How many places there are. */
  get size(): number {
    return this.#size;
  }

  append(pack: Pack): number {
    const start = this.#size;
    this.packs.push(pack);
    this.#starts.push(start);
    if (!this.#startByDigest.has(pack.digest)) this.#startByDigest.set(pack.digest, start);
    this.#size += pack.blocks;
    return start;
  }

  startOf(digest: string): number | undefined {
    return this.#startByDigest.get(digest);
  }

  locate(place: number): Stretch {
    const index = lastAtOrBelow(this.#starts, place);
    const [pack, first] = [this.packs[index] as Pack, place - (this.#starts[index] as number)];
    if (!(first < pack.blocks)) throw new RangeError(`place ${place} is in no pack`);
    return { pack, first, count: pack.blocks - first };
  }

  /** The same file in places of this list, which gains the packs that it lacks. */
  adopt(file: FileMap): FileMap {
    const runs = new Runs();
    for (const { block, pack, first, count } of stretchesOf(file))
      runs.append(block, count, (this.startOf(pack.digest) ?? this.append(pack)) + first);
    return { runs, places: this };
  }
}

/** Its runs, cut where they leave a pack. `block` is where each begins in the file. */
export function* stretchesOf({ runs, places }: FileMap): Generator<Stretch & { readonly block: number }> {
  for (const run of runs) {
    for (let done = 0; done < run.count;) {
      const { pack, first, count: room } = places.locate(run.place + done);
      const count = Math.min(room, run.count - done);
      yield { pack, first, count, block: run.block + done };
      done += count;
    }
  }
}

/** Which blocks of each pack are in use. */
export class Usage {
  readonly #bits = new Map<string, { pack: Pack; bits: Uint8Array; count: number }>();

  constructor(files: Iterable<FileMap> = []) {
    this.add(files);
  }

  get packs(): Pack[] {
    return [...this.#bits.values()].map(({ pack }) => pack);
  }

  /** Gives about how many stored bytes were not in use before. */
  add(files: Iterable<FileMap>): number {
    let bytes = 0;
    for (const file of files) {
      for (const { pack, first, count } of stretchesOf(file)) {
        const entry = this.#bits.get(pack.digest) ?? { pack, bits: new Uint8Array((pack.blocks + 7) >>> 3), count: 0 };
        this.#bits.set(pack.digest, entry);
        const { bits, count: before } = entry;
        for (let block = first; block < first + count && entry.count < pack.blocks; block++) {
          const byte = bits[block >>> 3] as number;
          entry.count += ~(byte >>> (block & 7)) & 1;
          bits[block >>> 3] = byte | (1 << (block & 7));
        }
        bytes += ((entry.count - before) * pack.size) / pack.blocks;
      }
    }
    return Math.round(bytes);
  }

  countIn({ digest }: Pack): number {
    return this.#bits.get(digest)?.count ?? 0;
  }

  /** The blocks in use among `count` from `first` on, as first blocks and counts. */
  *runsIn({ digest }: Pack, first: number, count: number): Generator<[first: number, count: number]> {
    const bits = this.#bits.get(digest)?.bits ?? [];
    const has = (block: number): boolean =>
      block < first + count && (((bits[block >>> 3] ?? 0) >>> (block & 7)) & 1) === 1;
    for (let block = first; block < first + count; block++) {
      const start = block;
      while (has(block)) block++;
      if (block > start) yield [start, block - start];
    }
  }
}

/** The index of the last of the ascending `values` that is not above `value`. */
export function lastAtOrBelow(values: ArrayLike<number>, value: number): number {
  let [low, high] = [0, values.length];
  while (high - low > 1) {
    const middle = (low + high) >>> 1;
    if ((values[middle] as number) <= value) low = middle;
    else high = middle;
  }
  return low;
}
