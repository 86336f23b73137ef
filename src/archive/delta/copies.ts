// The part of a file that a delta takes from its base, as a list of runs whose places are the base's block numbers.
import { type Disk, type Piece, restrict } from "../../disk/disk.js";
import { BLOCK } from "../../disk/units.js";
import { decodeRuns, type Runs } from "../../pipeline/blocks/runs.js";
import { archiveOverLimit, damagedArchive } from "../damage.js";

/** So many fit in a small member, however far apart they lie. */
export const MAX_COPIES = 250_000;
/** A run is cut wherever the base is, so a short list could otherwise fill the memory. */
const MAX_PIECES = 2_000_000;

/** A disk of `size` with the blocks that the member at `path` takes from `base`. */
export function copiedFrom(base: Disk, path: string, list: Uint8Array, size: number): Disk {
  const pieces: Piece[] = [];
  for (const { block, count, place } of parseCopies(path, list, size)) {
    const [from, shift] = [place * BLOCK, (block - place) * BLOCK];
    const length = Math.min(count * BLOCK, size - block * BLOCK);
    for (const piece of restrict(base, [{ offset: from, length }]).pieces)
      pieces.push({
        offset: piece.offset + shift,
        length: piece.length,
        file: piece.file,
        fileOffset: piece.fileOffset,
      });
    if (pieces.length > MAX_PIECES) throw archiveOverLimit(`${path} takes over ${MAX_PIECES} pieces from its base`);
  }
  return { size, pieces };
}

/** A place past the base's end is left to the hash to show: it may be the base that is wrong. */
function parseCopies(path: string, list: Uint8Array, size: number): Runs {
  try {
    return decodeRuns(list, { blocks: Math.ceil(size / BLOCK), places: Infinity });
  } catch (error) {
    throw error instanceof RangeError ? damagedArchive(`${path} is not valid: ${error.message}`) : error;
  }
}
