import type { Extent } from "../../disk/extents.js";
import { BLOCK } from "../../disk/units.js";
import type { HashedBlocks } from "./pass.js";
import type { Runs } from "./runs.js";
import { type BlockTable, NOWHERE } from "./table.js";

/**
 * Appends each block to `runs`. One that the table lacks is added to it, so that its repeats are found too.
 * Gives those new blocks, in the order of their places. Only equality of hashes counts, so any key gives one result.
 */
export function matchBlocks<Data extends Extent>(table: BlockTable, blocks: HashedBlocks<Data>, runs: Runs): Data[] {
  const { data, hashes } = blocks;
  const added: Data[] = [];
  let index = 0;
  for (const extent of data) {
    let knownUpTo = 0;
    for (let at = 0; at < extent.length; at += BLOCK, index++) {
      let place = table.find(hashes, index, runs.nextPlace);
      if (place === NOWHERE) {
        place = table.add(hashes, index, index + 1);
      } else {
        if (knownUpTo < at) added.push(partOf(extent, knownUpTo, at));
        knownUpTo = at + BLOCK;
      }
      runs.append((extent.offset + at) / BLOCK, 1, place);
    }
    if (knownUpTo < extent.length) added.push(partOf(extent, knownUpTo, extent.length));
  }
  return added;
}

/** Appends to `runs` only the blocks that the table has, and leaves the table as it is. */
export function findBlocks(table: BlockTable, { data, hashes }: HashedBlocks, runs: Runs): void {
  let index = 0;
  for (const { offset, length } of data) {
    for (let at = 0; at < length; at += BLOCK) {
      const place = table.find(hashes, index++, runs.nextPlace);
      if (place !== NOWHERE) runs.append((offset + at) / BLOCK, 1, place);
    }
  }
}

function partOf<Data extends Extent & { at?: number }>(extent: Data, from: number, to: number): Data {
  const part = { ...extent, offset: extent.offset + from, length: to - from };
  if (extent.at !== undefined) part.at = extent.at + from;
  return part;
}
