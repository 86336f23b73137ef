// A place is the number of a block in a list of packs, counted through them all.
import { Runs } from "../pipeline/blocks/runs.js";
import { lastAtOrBelow } from "../sorted.js";
import type { Blob } from "./objects.js";

/** For each value of a byte. */
const BITS_SET = new Uint8Array(256);
for (let byte = 1; byte < 256; byte++) BITS_SET[byte] = (BITS_SET[byte >>> 1] as number) + (byte & 1);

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
    eachStretch(file, (pack, first, count, block) =>
      runs.append(block, count, (this.startOf(pack.digest) ?? this.append(pack)) + first),
    );
    return { runs, places: this };
  }
}

/** Its runs, cut where they leave a pack. `block` is where each begins in the file. */
export function eachStretch(
  { runs, places }: FileMap,
  visit: (pack: Pack, first: number, count: number, block: number) => void,
): void {
  runs.forEach((block, count, place) => {
    for (let done = 0; done < count;) {
      const { pack, first, count: room } = places.locate(place + done);
      const length = Math.min(room, count - done);
      visit(pack, first, length, block + done);
      done += length;
    }
  });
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
      eachStretch(file, (pack, first, count) => {
        let entry = this.#bits.get(pack.digest);
        if (!entry)
          this.#bits.set(pack.digest, (entry = { pack, bits: new Uint8Array((pack.blocks + 7) >>> 3), count: 0 }));
        const added = entry.count < pack.blocks ? setBits(entry.bits, first, first + count) : 0;
        entry.count += added;
        bytes += (added * pack.size) / pack.blocks;
      });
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

/** Gives how many were not set before. */
function setBits(bits: Uint8Array, from: number, to: number): number {
  let changed = 0;
  for (let byte = from >>> 3; 8 * byte < to; byte++) {
    const mask = (0xff << Math.max(0, from - 8 * byte)) & (0xff >>> Math.max(0, 8 * byte + 8 - to));
    changed += BITS_SET[mask & ~(bits[byte] as number)] as number;
    (bits[byte] as number) |= mask;
  }
  return changed;
}
