import { setImmediate } from "node:timers/promises";

const SLICE_MS = 8;

/** Visits items in one synchronous stretch after another, so that a long loop leaves the event loop its turns. */
export async function paced<Item>(
  items: Iterable<Item>,
  visit: (item: Item) => void,
  signal?: AbortSignal,
): Promise<void> {
  let sliceEnd = performance.now() + SLICE_MS;
  for (const item of items) {
    visit(item);
    if (performance.now() < sliceEnd) continue;
    await setImmediate();
    signal?.throwIfAborted();
    sliceEnd = performance.now() + SLICE_MS;
  }
}
