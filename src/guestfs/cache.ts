import type { PlacedReader } from "./node.js";

const PIECE = 64 * 1024;
const MAX_PIECES = 256;

/** Serves small reads from larger, remembered ones: neighbouring inodes and directories are mostly read together. */
export function cached(disk: PlacedReader): PlacedReader {
  const pieces = new Map<number, Buffer>();

  const load = async (start: number): Promise<Buffer> => {
    // The oldest piece gives up its memory.
    const [oldest] = pieces.size >= MAX_PIECES ? pieces : [];
    if (oldest) pieces.delete(oldest[0]);
    const piece = oldest?.[1] ?? Buffer.allocUnsafe(PIECE);
    await disk.read(piece.subarray(0, disk.size - start), start);
    return piece;
  };

  return {
    size: disk.size,
    place: disk.place,
    async read(target, offset) {
      const within = offset % PIECE;
      if (within + target.length > PIECE) return disk.read(target, offset);
      const piece = pieces.get(offset - within) ?? (await load(offset - within));
      pieces.set(offset - within, piece);
      piece.copy(target, 0, within, within + target.length);
    },
  };
}
