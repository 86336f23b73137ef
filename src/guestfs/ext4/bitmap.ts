import { appendExtent, type Extent } from "../../disk/extents.js";
import { crc } from "./checksum.js";
import { FilesystemDamagedError } from "../problems.js";
import type { Group, Volume } from "./volume.js";

export async function readBlockBitmap(volume: Volume, group: Group): Promise<Buffer> {
  const { blocksPerGroup, blockSize } = volume.superblock;
  if (blocksPerGroup > blockSize * 8 || blocksPerGroup % 8 !== 0)
    throw new FilesystemDamagedError("its block groups do not fit their bitmaps");
  return volume.read({ offset: group.blockBitmap.offset, length: blocksPerGroup / 8 });
}

export function matchesChecksum(volume: Volume, group: Group, bitmap: Buffer): boolean {
  const { checksumSeed, descriptorSize } = volume.superblock;
  const bits = descriptorSize > 32 ? 32 : 16;
  return checksumSeed !== null && crc(checksumSeed, bitmap) % 2 ** bits === group.blockBitmapChecksum;
}

/** The bytes of the blocks whose bits are clear. */
export function freeIn(volume: Volume, group: Group, bitmap: Buffer): Extent[] {
  const { blockSize } = volume.superblock;
  const range = volume.rangeOf(group.number);
  const blocks = range.length / blockSize;
  const free: Extent[] = [];
  for (let from = findBit(bitmap, 0, 0); from < blocks;) {
    const to = Math.min(findBit(bitmap, 1, from), blocks);
    appendExtent(free, range.offset + from * blockSize, (to - from) * blockSize);
    from = to < blocks ? findBit(bitmap, 0, to) : blocks;
  }
  return free;
}

/** The first bit from `start` on that has this value, or the number of bits. */
function findBit(bitmap: Buffer, value: 0 | 1, start: number): number {
  const flip = value ? 0 : 0xff;
  let mask = 0xff << (start & 7);
  for (let index = start >>> 3; index < bitmap.length; index++, mask = 0xff) {
    const found = ((bitmap[index] as number) ^ flip) & mask;
    if (found !== 0) return index * 8 + 31 - Math.clz32(found & -found);
  }
  return bitmap.length * 8;
}
