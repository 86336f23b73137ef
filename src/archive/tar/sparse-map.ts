import { archiveOverLimit, damagedArchive } from "../damage.js";
import { MAX_SPARSE_RUNS, type Member, TAR_BLOCK } from "./format.js";

/** Collects a sparse map one number at a time, and checks it as it grows. */
export class SparseMap {
  #numbers = new Float64Array(16);
  #length = 0;
  #pushed = 0;
  #offset = 0;
  #end = 0;
  #stored = 0;

  static checkCount(runs: number): number {
    if (Number.isNaN(runs)) throw invalid();
    // One more for the empty run that closes a map.
    if (runs > MAX_SPARSE_RUNS + 1) throw archiveOverLimit(`a sparse map has more than ${MAX_SPARSE_RUNS} runs`);
    return runs;
  }

  /** Takes an offset and a length by turns. */
  push(value: number): void {
    if (!Number.isSafeInteger(value)) throw invalid();
    if (this.#pushed++ % 2 === 0) {
      if (value < this.#end) throw invalid();
      this.#offset = value;
      return;
    }
    SparseMap.checkCount(this.#pushed / 2);
    this.#end = this.#offset + value;
    this.#stored += value;
    if (value === 0) return;
    // Every tar starts runs on its own blocks. Finer ones would crowd a batch without bound.
    if (this.#offset % TAR_BLOCK !== 0) throw invalid();
    if (this.#length === this.#numbers.length) {
      const larger = new Float64Array(this.#length * 2);
      larger.set(this.#numbers);
      this.#numbers = larger;
    }
    this.#numbers[this.#length++] = this.#offset;
    this.#numbers[this.#length++] = value;
  }

  toMember(path: string, size: number, stored: number): Member {
    if (this.#pushed % 2 !== 0 || !(this.#end <= size) || this.#stored !== stored) throw invalid();
    return { path, size, map: this.#numbers.slice(0, this.#length) };
  }
}

function invalid(): Error {
  return damagedArchive("a sparse map is not valid");
}
