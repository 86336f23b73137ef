import type { FileEntry } from "./entry.js";
import { type OpenEntry, toFileEntry } from "./file-entry.js";
import { NodeMap } from "./node.js";
import type { Guest } from "./overlay/guest.js";
import { resolvePath, resolveWritten } from "./overlay/resolve.js";
import { type Located, type Visit, walk } from "./walk.js";

/** A listing of up to this many entries takes one pass. */
const MAX_HELD = 120_000;
/** On a disk with more, holding that many would mostly be in vain, and leave the heap twice as large. */
const MAX_HELD_OF_MANY = 5000;
const GIVEN_AT_ONCE = 500;

export interface ListRequest {
  readonly path: string;
  readonly depth: number;
  readonly withImage?: boolean;
  readonly largest?: number;
}

/** `index` is the place in the listing. */
type Totalled = (visit: Visit, index: number, sizeBytes: number, allocatedBytes: number) => void | Promise<void>;

/** What lies under `path`, down to `depth` levels, or else the one entry that `path` names. It comes in batches. */
export async function* listTree(guest: Guest, request: ListRequest, maxHeld?: number): AsyncGenerator<FileEntry[]> {
  const { path, depth, withImage, largest } = request;
  const view = withImage ? await guest.merged() : guest.own;
  if (view.lacksImage) throw view.lacksImage;
  const start = await (withImage ? resolvePath(view, path, "keep") : resolveWritten(guest, path));
  const entryOf = (located: Located): Promise<OpenEntry> => toFileEntry(guest, view, located);
  if (start.node.kind !== "directory") yield [await entryOf(start)];
  else if (largest === undefined) yield* inOrder(start, depth, entryOf, maxHeld ?? (await worthHolding(guest)));
  else yield await largestOf(start, depth, entryOf, largest);
}

async function worthHolding(guest: Guest): Promise<number> {
  return (await guest.usage()).mostFiles > MAX_HELD ? MAX_HELD_OF_MANY : MAX_HELD;
}

/** A directory comes first but is totalled last. So past `maxHeld`, only totals are kept, and a second pass lists. */
async function* inOrder(
  start: Located,
  depth: number,
  entryOf: (located: Located) => Promise<OpenEntry>,
  maxHeld: number,
): AsyncGenerator<FileEntry[]> {
  let held = [] as OpenEntry[] | undefined;
  const totals = new Map<number, [number, number]>();
  await addUp(start, depth, (visit, index, sizeBytes, allocatedBytes) => {
    if (visit.node.kind === "directory") totals.set(index, [sizeBytes, allocatedBytes]);
    if (index >= maxHeld) held = undefined;
    const entries = held;
    return (
      entries &&
      entryOf(visit).then((entry) => void (entries[index] = Object.assign(entry, { sizeBytes, allocatedBytes })))
    );
  });
  if (held) {
    for (let at = 0; at < held.length; at += GIVEN_AT_ONCE) yield held.slice(at, at + GIVEN_AT_ONCE);
    return;
  }

  let index = 0;
  for await (const visits of walk(start, (directory) => directory.depth < depth)) {
    const entries: FileEntry[] = [];
    for (const visit of visits) {
      const [entry, total] = [await entryOf(visit), totals.get(index++)];
      if (total) [entry.sizeBytes, entry.allocatedBytes] = total;
      entries.push(entry);
    }
    if (entries.length > 0) yield entries;
  }
}

async function largestOf(
  start: Located,
  depth: number,
  entryOf: (located: Located) => Promise<OpenEntry>,
  count: number,
): Promise<FileEntry[]> {
  const best: Array<{ index: number; entry: FileEntry }> = [];
  let last: (typeof best)[number] | undefined;
  const trim = (): void => {
    best.sort((a, b) => b.entry.allocatedBytes - a.entry.allocatedBytes || a.index - b.index).splice(count);
    last = best[count - 1];
  };
  await addUp(start, depth, (visit, index, sizeBytes, allocatedBytes) => {
    if (last && (allocatedBytes - last.entry.allocatedBytes || last.index - index) < 0) return;
    return entryOf(visit).then((entry) => {
      if (best.push({ index, entry: Object.assign(entry, { sizeBytes, allocatedBytes }) }) > 2 * count) trim();
    });
  });
  trim();
  return best.map(({ entry }) => entry);
}

/** Tells `totalled` of each entry down to `depth` once its sizes are known. */
async function addUp(start: Located, depth: number, totalled: Totalled): Promise<void> {
  const hardLinked = new NodeMap<true>();
  const open: Array<{ visit: Visit; index: number; size: number; allocated: number }> = [];
  let count = 0;
  const addToParent = (size: number, allocated: number): void => {
    const parent = open.at(-1);
    if (!parent) return;
    parent.size += size;
    parent.allocated += allocated;
  };
  const closeTo = async (level: number): Promise<void> => {
    while (open.length > level) {
      const { visit, index, size, allocated } = open.pop() as (typeof open)[number];
      addToParent(size, allocated);
      if (visit.depth <= depth) await totalled(visit, index, size, allocated);
    }
  };

  for await (const visits of walk(start)) {
    for (const visit of visits) {
      if (open.length >= visit.depth) await closeTo(visit.depth - 1);
      const { node } = visit;
      const index = visit.depth <= depth ? count++ : -1;
      if (node.kind === "directory") {
        open.push({ visit, index, size: 0, allocated: node.allocated });
        continue;
      }
      if (node.links < 2 || !hardLinked.claim(node, true)) addToParent(node.size, node.allocated);
      const pending = index >= 0 && totalled(visit, index, node.size, node.allocated);
      if (pending) await pending;
    }
  }
  await closeTo(0);
}
