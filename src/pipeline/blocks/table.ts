import { HASH_WORDS, type Hashes } from "./hash.js";

/** Hashes are kept in pages, so that growing never holds two copies of them. */
const PAGE_BITS = 14;
const PAGE_PLACES = 1 << PAGE_BITS;
const FULLEST = 0.85;

export const NOWHERE = -1;

/** Finds a block by its hash. A place is the number of a hash in the order of adding. It takes 17 to 22 bytes for each. */
export class BlockTable {
  readonly #pages: Uint32Array[] = [];
  /** Open addressing. A slot holds one more than the first place of a hash, or zero. */
  #slots: Uint32Array;
  #distinct = 0;
  #size = 0;

  /** With room for `expected` hashes from the start, it leaves no smaller tables behind as garbage. */
  constructor(expected = 0) {
    this.#slots = new Uint32Array(2 ** Math.max(PAGE_BITS, Math.ceil(Math.log2(expected / FULLEST))));
  }

  get size(): number {
    return this.#size;
  }

  /** Gives the place of the first one added. A repeated hash takes a place too, so that a run can go on through it. */
  add(hashes: Hashes, from = 0, to: number = hashes.length / HASH_WORDS): number {
    const first = this.#size;
    for (let word = from * HASH_WORDS; word < to * HASH_WORDS; word += HASH_WORDS) {
      const place = this.#size++;
      const page = (this.#pages[place >>> PAGE_BITS] ??= new Uint32Array(PAGE_PLACES * HASH_WORDS));
      const at = wordOf(place);
      page[at] = hashes[word] as number;
      page[at + 1] = hashes[word + 1] as number;
      page[at + 2] = hashes[word + 2] as number;
      const slot = this.#slotFor(hashes, word);
      if (this.#slots[slot] !== 0) continue;
      this.#slots[slot] = place + 1;
      if (++this.#distinct > this.#slots.length * FULLEST) this.#grow();
    }
    return first;
  }

  /** Where the hash at `index` is: at `likely` if it is there, else at its first place, else NOWHERE. */
  find(hashes: Hashes, index: number, likely: number = NOWHERE): number {
    const word = index * HASH_WORDS;
    if (likely >= 0 && likely < this.#size && this.#holds(likely, hashes, word)) return likely;
    return (this.#slots[this.#slotFor(hashes, word)] as number) - 1;
  }

  hashesAt(first: number, count: number): Hashes {
    const hashes = new Uint32Array(count * HASH_WORDS);
    for (let word = 0; word < hashes.length;) {
      const place = first + word / HASH_WORDS;
      const part = this.#pageOf(place).subarray(wordOf(place), wordOf(place) + hashes.length - word);
      hashes.set(part, word);
      word += part.length;
    }
    return hashes;
  }

  #pageOf(place: number): Uint32Array {
    return this.#pages[place >>> PAGE_BITS] as Uint32Array;
  }

  #holds(place: number, hashes: Hashes, word: number): boolean {
    const page = this.#pageOf(place);
    const at = wordOf(place);
    return page[at] === hashes[word] && page[at + 1] === hashes[word + 1] && page[at + 2] === hashes[word + 2];
  }

  /** The slot that has this hash, or the empty one that would. */
  #slotFor(hashes: Hashes, word: number): number {
    const slots = this.#slots;
    const mask = slots.length - 1;
    // An odd stride visits every slot, and keeps searches short in a table this full.
    const stride = (hashes[word + 1] as number) | 1;
    let slot = (hashes[word] as number) & mask;
    while (slots[slot] !== 0 && !this.#holds((slots[slot] as number) - 1, hashes, word)) slot = (slot + stride) & mask;
    return slot;
  }

  #grow(): void {
    this.#slots = new Uint32Array(this.#slots.length * 2);
    for (let place = 0; place < this.#size; place++)
      this.#slots[this.#slotFor(this.#pageOf(place), wordOf(place))] ||= place + 1;
  }
}

function wordOf(place: number): number {
  return (place & (PAGE_PLACES - 1)) * HASH_WORDS;
}
