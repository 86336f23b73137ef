/** `count` blocks of a disk, from `block` on, are those from `place` on. */
export interface BlockRun {
  readonly block: number;
  readonly count: number;
  readonly place: number;
}

const FIELDS = 3;
/** Block numbers and places have 32 bits, which is 16 TiB. */
const MOST = 2 ** 32 - 1;
const LONGEST_NUMBER = 5;

/** Where a disk's blocks are, in the disk's order. What no run covers is zeros. */
export class Runs {
  #fields = new Uint32Array(64 * FIELDS);
  #used = 0;
  #blocks = 0;

  /** How many blocks the runs cover. */
  get blocks(): number {
    return this.#blocks;
  }

  get length(): number {
    return this.#used / FIELDS;
  }

  /** The place that would go on from the last run. */
  get nextPlace(): number {
    return this.#used === 0 ? 0 : this.#back(1) + this.#back(2);
  }

  /** Joins the last run where both the blocks and the places go on from it. */
  append(block: number, count: number, place: number): void {
    if (Math.max(block, place) + count > MOST) throw new RangeError("a block lies past 16 TiB");
    this.#blocks += count;
    if (this.#used > 0 && place === this.nextPlace && block === this.#back(3) + this.#back(2)) {
      this.#fields[this.#used - 2] = this.#back(2) + count;
      return;
    }
    if (this.#used === this.#fields.length) {
      const larger = new Uint32Array(2 * this.#used);
      larger.set(this.#fields);
      this.#fields = larger;
    }
    this.#fields[this.#used++] = block;
    this.#fields[this.#used++] = count;
    this.#fields[this.#used++] = place;
  }

  /** Several times as fast as iterating, for a disk's whole map. */
  forEach(visit: (block: number, count: number, place: number) => void): void {
    const fields = this.#fields;
    for (let at = 0; at < this.#used; at += FIELDS)
      visit(fields[at] as number, fields[at + 1] as number, fields[at + 2] as number);
  }

  *[Symbol.iterator](): Generator<BlockRun> {
    const fields = this.#fields;
    for (let at = 0; at < this.#used; at += FIELDS)
      yield { block: fields[at] as number, count: fields[at + 1] as number, place: fields[at + 2] as number };
  }

  #back(fields: number): number {
    return this.#fields[this.#used - fields] as number;
  }
}

/**
 * LEB128 numbers: how many runs there are, then the gap before each, each one's count, and each one's step from the
 * place where the last ended, doubled, with the sign in the lowest bit. Like stands beside like, so it compresses well.
 */
export function encodeRuns(runs: Runs): Buffer {
  const bytes = Buffer.allocUnsafe((1 + runs.length * FIELDS) * LONGEST_NUMBER);
  let at = 0;
  const write = (value: number): void => {
    for (; value >= 128; value = Math.floor(value / 128)) bytes[at++] = 128 + (value % 128);
    bytes[at++] = value;
  };
  write(runs.length);
  let end = 0;
  runs.forEach((block, count) => {
    write(block - end);
    end = block + count;
  });
  runs.forEach((_, count) => write(count));
  end = 0;
  runs.forEach((_, count, place) => {
    write(place >= end ? 2 * (place - end) : 2 * (end - place) - 1);
    end = place + count;
  });
  return bytes.subarray(0, at);
}

/** Throws a RangeError unless all of `bytes` is a list of runs that stay below both limits. */
export function decodeRuns(bytes: Uint8Array, limits: { readonly blocks: number; readonly places: number }): Runs {
  let at = 0;
  const read = (): number => {
    for (let index = 0, value = 0, unit = 1; index < LONGEST_NUMBER && at < bytes.length; index++, unit *= 128) {
      const byte = bytes[at++] as number;
      value += (byte & 127) * unit;
      if (byte < 128) return value;
    }
    throw new RangeError("a list of runs has a broken number");
  };
  const length = read();
  if (length * FIELDS > bytes.length) throw new RangeError("a list of runs is cut short");
  const gaps = new Float64Array(length).map(read);
  const counts = new Float64Array(length).map(read);
  const runs = new Runs();
  let block = 0;
  counts.forEach((count, index) => {
    const step = read();
    const place = runs.nextPlace + (step % 2 === 0 ? step / 2 : -(step + 1) / 2);
    block += gaps[index] as number;
    if (count === 0 || block + count > limits.blocks || place < 0 || place + count > limits.places)
      throw new RangeError("a run of blocks is empty or out of bounds");
    runs.append(block, count, place);
    block += count;
  });
  if (at < bytes.length) throw new RangeError("a list of runs has stray bytes after it");
  return runs;
}
