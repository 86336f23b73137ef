// One immutable file of the local block index: the hashes of some packs, with a table to find one in two small reads.
// After a JSON head come 32-bit words: where each bucket begins, a filter, entries by bucket, and the hashes in order.
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import * as v from "valibot";
import { Sha256, Size } from "../../artifact/schemas.js";
import { parseVersioned } from "../../json.js";
import { HASH_WORDS, type Hashes } from "../../pipeline/blocks/hash.js";
import { NOWHERE } from "../../pipeline/blocks/table.js";
import { checkOf } from "../packs/format.js";
import type { Pack } from "../places.js";

const VERSION = 1;
const HeadSchema = v.object({
  packs: v.array(v.object({ digest: Sha256, size: Size, blocks: Size })),
  check: v.string(),
});
const ENTRIES_PER_BUCKET = 64;
const HASHES_PER_PAGE = 256;
/** A file up to this size is read whole once it has been asked this often. Of a larger one, only the filter is. */
const [SMALL_BYTES, OFTEN] = [5 << 20, 256];

export interface HashedPack {
  readonly pack: Pack;
  readonly hashes: Hashes;
}

/** Where each part begins, in words after the head. */
interface Shape {
  readonly buckets: number;
  readonly filterBits: number;
  readonly filter: number;
  readonly entries: number;
  readonly hashes: number;
  readonly end: number;
}

function shapeOf(blocks: number): Shape {
  const buckets = Math.max(1, Math.ceil(blocks / ENTRIES_PER_BUCKET));
  const filter = buckets + 1;
  const entries = filter + buckets * (ENTRIES_PER_BUCKET / 4);
  const hashes = entries + 2 * blocks;
  return { buckets, filterBits: (entries - filter) * 32, filter, entries, hashes, end: hashes + blocks * HASH_WORDS };
}

function bucketOf(word: number, { buckets }: Shape): number {
  return Math.floor((word / 2 ** 32) * buckets);
}

export function encodeSegment(packs: readonly Pack[], hashesOf: (index: number) => Hashes): Buffer {
  const listed = packs.map(({ digest, size, blocks }) => ({ digest, size, blocks }));
  const head = JSON.stringify({ version: VERSION, packs: listed, check: checkOf(Buffer.from(JSON.stringify(listed))) });
  const start = Math.ceil((4 + head.length) / 8) * 8;
  const blocks = packs.reduce((sum, pack) => sum + pack.blocks, 0);
  const shape = shapeOf(blocks);
  const bytes = Buffer.from(new ArrayBuffer(start + 4 * shape.end));
  bytes.writeUInt32LE(start);
  bytes.write(head.padEnd(start - 4), 4);

  const words = new Uint32Array(bytes.buffer, start);
  packs.reduce((at, pack, index) => (words.set(hashesOf(index), at), at + pack.blocks * HASH_WORDS), shape.hashes);
  for (let place = 0; place < blocks; place++) {
    const at = shape.hashes + place * HASH_WORDS;
    const [first, bit] = [words[at] as number, (words[at + 1] as number) % shape.filterBits];
    (words[shape.filter + (bit >>> 5)] as number) |= 1 << (bit & 31);
    (words[bucketOf(first, shape)] as number)++;
  }
  for (let bucket = 1; bucket <= shape.buckets; bucket++) (words[bucket] as number) += words[bucket - 1] as number;
  // Each count now says where its bucket ends. Filling from the back leaves it saying where that begins.
  for (let place = blocks - 1; place >= 0; place--) {
    const first = words[shape.hashes + place * HASH_WORDS] as number;
    const at = shape.entries + 2 * --(words[bucketOf(first, shape)] as number);
    words[at] = first;
    words[at + 1] = place;
  }
  return bytes;
}

/** A match is always confirmed by the whole hash, so a damaged table can only miss. */
export class Segment {
  readonly packs: readonly Pack[];
  readonly blocks: number;
  readonly #shape: Shape;
  readonly #start: number;
  /** The first words of the file, which grow to the filter's end or the file's. */
  #loaded: Uint32Array = new Uint32Array(0);
  #lookups = 0;
  #page: { first: number; hashes: Hashes } = { first: 0, hashes: new Uint32Array(0) };

  /** Throws a SyntaxError or a RangeError for a file that is not whole. */
  private constructor(
    private readonly source: number | Buffer,
    private readonly size: number,
  ) {
    this.#start = this.#bytes(0, 4).readUInt32LE();
    const { packs, check } = parseVersioned(HeadSchema, this.#bytes(4, this.#start - 4), VERSION, "The block index");
    this.packs = packs;
    this.blocks = packs.reduce((sum, pack) => sum + pack.blocks, 0);
    this.#shape = shapeOf(this.blocks);
    if (check !== checkOf(Buffer.from(JSON.stringify(packs))) || size !== this.#start + 4 * this.#shape.end)
      throw new RangeError("a segment is damaged");
    if (typeof source !== "number") this.#loaded = new Uint32Array(source.buffer, this.#start);
  }

  static open(path: string): Segment {
    const fd = openSync(path, "r");
    try {
      return new Segment(fd, fstatSync(fd).size);
    } catch (error) {
      closeSync(fd);
      throw error;
    }
  }

  /** `bytes` are what `encodeSegment` gave. */
  static inMemory(bytes: Buffer): Segment {
    return new Segment(bytes, bytes.length);
  }

  /** The first place that has the hash at `word`, and that `accepts` takes. */
  find(hashes: Hashes, word: number, accepts: (place: number) => boolean): number {
    const shape = this.#shape;
    if (++this.#lookups === OFTEN) this.#loaded = this.#words(0, this.size <= SMALL_BYTES ? shape.end : shape.entries);
    const [first, bit] = [hashes[word] as number, (hashes[word + 1] as number) % shape.filterBits];
    if ((((this.#loaded[shape.filter + (bit >>> 5)] ?? -1) >>> (bit & 31)) & 1) === 0) return NOWHERE;
    const bounds = this.#words(bucketOf(first, shape), 2);
    const [from, to] = [bounds[0] as number, bounds[1] as number];
    if (from >= to || to > this.blocks) return NOWHERE;
    const entries = this.#words(shape.entries + 2 * from, 2 * (to - from));
    for (let at = 0; at < entries.length; at += 2) {
      const place = entries[at + 1] as number;
      if (entries[at] === first && this.matching(place, hashes, word, 1) === 1 && accepts(place)) return place;
    }
    return NOWHERE;
  }

  /** How many hashes from `word` on, up to `most`, are those from `place` on. It may stop early at the end of a page. */
  matching(place: number, hashes: Hashes, word: number, most: number): number {
    if (place >= this.blocks) return 0;
    if (place < this.#page.first || (place - this.#page.first) * HASH_WORDS >= this.#page.hashes.length)
      this.#turnTo(place);
    const [own, at] = [this.#page.hashes, (place - this.#page.first) * HASH_WORDS];
    const end = Math.min(most * HASH_WORDS, own.length - at);
    let same = 0;
    while (same < end && own[at + same] === hashes[word + same]) same++;
    return Math.floor(same / HASH_WORDS);
  }

  hashesAt(first: number, count: number): Hashes {
    return this.#words(this.#shape.hashes + first * HASH_WORDS, count * HASH_WORDS);
  }

  close(): void {
    if (typeof this.source === "number") closeSync(this.source);
  }

  /** A file that is in memory is one page. */
  #turnTo(place: number): void {
    const isLoaded = this.#loaded.length === this.#shape.end;
    const first = isLoaded ? 0 : place;
    const count = isLoaded ? this.blocks : Math.min(HASHES_PER_PAGE, this.blocks - place);
    this.#page = { first, hashes: this.hashesAt(first, count) };
  }

  #words(first: number, count: number): Uint32Array {
    if (first + count <= this.#loaded.length) return this.#loaded.subarray(first, first + count);
    const bytes = this.#bytes(this.#start + 4 * first, 4 * count);
    return new Uint32Array(bytes.buffer, bytes.byteOffset, count);
  }

  #bytes(offset: number, length: number): Buffer {
    if (length < 0 || offset + length > this.size) throw new RangeError("a segment is cut short");
    if (typeof this.source !== "number") return this.source.subarray(offset, offset + length);
    const bytes = Buffer.allocUnsafe(length);
    return bytes.fill(0, readSync(this.source, bytes, 0, length, offset));
  }
}
