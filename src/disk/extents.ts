/** A run of bytes. Lists of extents ascend and do not overlap. */
export interface Extent {
  readonly offset: number;
  readonly length: number;
}

/** Random access to a disk's bytes, with holes read as zeros. */
export interface DiskReader {
  readonly size: number;
  /** Fills all of `target` from `offset`. The range must lie inside the disk. */
  read(target: Buffer, offset: number): Promise<void>;
}

/**
 * V8 first stores these fields as small integers. At the first offset past 2 GiB it would convert every extent made so
 * far, holding the event loop for 2 µs each. An object of the same shape with no numbers in it keeps it from guessing.
 */
export const shapeHints: object[] = [{ offset: null, length: null }];

export function endOf(extent: Extent): number {
  return extent.offset + extent.length;
}

export function totalLength(extents: readonly Extent[]): number {
  return extents.reduce((sum, extent) => sum + extent.length, 0);
}

/** Adds a run at the end of `extents`, joining it to the last one where they touch or overlap. */
export function appendExtent(extents: Extent[], offset: number, length: number): void {
  if (length <= 0) return;
  const last = extents.at(-1);
  if (last && endOf(last) >= offset) {
    extents[extents.length - 1] = { offset: last.offset, length: Math.max(last.length, offset + length - last.offset) };
  } else {
    extents.push({ offset, length });
  }
}

export function appendAll(extents: Extent[], more: readonly Extent[]): void {
  for (const { offset, length } of more) appendExtent(extents, offset, length);
}

/** The bytes that lie in any of `extents`, which may come in any order and overlap. */
export function unite(extents: readonly Extent[]): Extent[] {
  const united: Extent[] = [];
  appendAll(
    united,
    extents.toSorted((a, b) => a.offset - b.offset),
  );
  return united;
}

/** The whole units that `extents` touch, cut off at `limit`. */
export function roundedOut(extents: readonly Extent[], unit: number, limit: number = Infinity): Extent[] {
  const units: Extent[] = [];
  for (const extent of extents) {
    const offset = extent.offset - (extent.offset % unit);
    appendExtent(units, offset, Math.min(limit, Math.ceil(endOf(extent) / unit) * unit) - offset);
  }
  return units;
}

/** The parts of `extents` that lie outside `removed`. */
export function subtract(extents: readonly Extent[], removed: readonly Extent[]): Extent[] {
  const kept: Extent[] = [];
  let next = 0;
  for (const extent of extents) {
    let position = extent.offset;
    for (let gap = removed[next]; gap && gap.offset < endOf(extent); gap = removed[++next]) {
      appendExtent(kept, position, gap.offset - position);
      position = Math.max(position, endOf(gap));
      if (position > endOf(extent)) break;
    }
    appendExtent(kept, position, endOf(extent) - position);
  }
  return kept;
}

/** The index of the first extent that ends after `offset`, or the list's length. */
export function firstEndingAfter(extents: readonly Extent[], offset: number): number {
  let [low, high] = [0, extents.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (endOf(extents[middle] as Extent) <= offset) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The parts of `extents` that lie inside `range`. */
export function clip(extents: readonly Extent[], range: Extent): Extent[] {
  const inside: Extent[] = [];
  for (let index = firstEndingAfter(extents, range.offset); ; index++) {
    const extent = extents[index];
    if (!extent || extent.offset >= endOf(range)) return inside;
    const offset = Math.max(extent.offset, range.offset);
    appendExtent(inside, offset, Math.min(endOf(extent), endOf(range)) - offset);
  }
}

export function touches(extents: readonly Extent[], range: Extent): boolean {
  const next = extents[firstEndingAfter(extents, range.offset)];
  return next !== undefined && next.offset < endOf(range);
}
