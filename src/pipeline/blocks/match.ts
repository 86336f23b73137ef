import { BLOCK } from "../../disk/units.js";
import type { HashedBlocks } from "./pass.js";
import type { Runs } from "./runs.js";
import { type BlockTable, NOWHERE } from "./table.js";

/** Appends to `runs` the blocks that the table has. Only equality of hashes counts, so any key gives one result. */
export function findBlocks(table: BlockTable, { data, hashes }: HashedBlocks, runs: Runs): void {
  let index = 0;
  for (const { offset, length } of data) {
    for (let at = 0; at < length; at += BLOCK) {
      const place = table.find(hashes, index++, runs.nextPlace);
      if (place !== NOWHERE) runs.append((offset + at) / BLOCK, 1, place);
    }
  }
}
