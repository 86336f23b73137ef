import type { Disk } from "../../disk/disk.js";
import { BLOCK } from "../../disk/units.js";

/**
 * What a delta takes blocks from: the base's disk as a guest sees it, then its volumes' files, each from the start of
 * a block. That is the same in whichever generation a home keeps the base.
 */
export function sideBySide(disks: readonly Disk[]): Disk {
  const starts = firstBlocksOf(disks);
  const pieces = disks.flatMap(({ pieces: own }, index) => {
    const shift = (starts[index] as number) * BLOCK;
    return shift === 0 ? own : own.map((piece) => ({ ...piece, offset: piece.offset + shift }));
  });
  return { size: (starts.at(-1) as number) * BLOCK, pieces };
}

/** Where each begins, and then where the last ends. */
export function firstBlocksOf(disks: readonly Disk[]): number[] {
  const starts = [0];
  for (const { size } of disks) starts.push((starts.at(-1) as number) + Math.ceil(size / BLOCK));
  return starts;
}
