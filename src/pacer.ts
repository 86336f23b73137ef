import { setImmediate } from "node:timers/promises";

const SLICE_MS = 8;
const SORTED_AT_ONCE = 4096;

/** Keeps long work from holding the event loop, and stops it once `signal` is aborted. */
export class Pace {
  #restedAt = performance.now();

  constructor(private readonly signal?: AbortSignal) {}

  /** Write `if (pace.due) await pace.rest()` in a loop: an `await` on every turn would cost more than the turn. */
  get due(): boolean {
    this.signal?.throwIfAborted();
    return performance.now() - this.#restedAt > SLICE_MS;
  }

  async rest(): Promise<void> {
    await setImmediate();
    this.#restedAt = performance.now();
  }

  /** A sorted copy, made in pieces. */
  async sorted<T>(items: readonly T[], compare: (a: T, b: T) => number): Promise<T[]> {
    if (this.due) await this.rest();
    if (items.length <= SORTED_AT_ONCE) return items.toSorted(compare);
    const left = await this.sorted(items.slice(0, items.length >>> 1), compare);
    const right = await this.sorted(items.slice(items.length >>> 1), compare);
    const merged: T[] = [];
    let [l, r] = [0, 0];
    while (l < left.length && r < right.length) {
      merged.push((compare(left[l] as T, right[r] as T) <= 0 ? left[l++] : right[r++]) as T);
      if (merged.length % SORTED_AT_ONCE === 0 && this.due) await this.rest();
    }
    return merged.concat(left.slice(l), right.slice(r));
  }
}

export async function paced<Item>(
  items: Iterable<Item>,
  visit: (item: Item) => void,
  signal?: AbortSignal,
): Promise<void> {
  const pace = new Pace(signal);
  for (const item of items) {
    visit(item);
    if (pace.due) await pace.rest();
  }
}
