import { endOf, type Extent, firstEndingAfter, touches, unite } from "../../disk/extents.js";
import { allEnded } from "../../together.js";
import { BlockMap, type ExtentVisitor, visitSmallMap } from "./block-map.js";
import { Inode, viewOf } from "./inode.js";
import { FilesystemDamagedError } from "../problems.js";
import type { Group, Volume } from "./volume.js";

/** It maps only the blocks reserved for descriptors, which are never dropped. */
const RESIZE_INODE = 7;

/**
 * Throws if an inode of these groups keeps anything in `unused`. A stale bitmap has a good checksum, and e2fsck would mend
 * it from the inodes without losing a file. An inode can object to that whatever its own checksum says.
 *
 * Gives the space that files have set aside and never written, where it touches `allocated`. It reads as zeros in the
 * guest, and on the disk it still holds whatever was there before.
 */
export async function checkClaims(
  volume: Volume,
  groups: readonly Group[],
  unused: readonly Extent[],
  allocated: readonly Extent[],
): Promise<Extent[]> {
  const { blockSize, inodeSize, inodesPerGroup, journalInode } = volume.superblock;
  const reserved: Extent[] = [];
  const reservers = new Set<number>();

  // Neighbouring inodes mostly lie in the same stretch between two unused ranges.
  const kept = { from: 0, to: 0 };
  const claim = (offset: number, length: number): void => {
    if (offset >= kept.from && offset + length <= kept.to) return;
    const next = firstEndingAfter(unused, offset);
    kept.from = next === 0 ? 0 : endOf(unused[next - 1] as Extent);
    kept.to = unused[next]?.offset ?? Infinity;
    if (offset + length > kept.to) throw new FilesystemDamagedError("a file uses blocks that are marked as free");
  };
  const visitorFor =
    ({ id }: Inode): ExtentVisitor =>
    (_position, block, count, written) => {
      if (written) return claim(block * blockSize, count * blockSize);
      const extent = volume.blocks(block, count);
      if (!touches(allocated, extent)) return;
      reserved.push(extent);
      reservers.add(id);
    };

  /** Checks the inodes whose maps are small, and gives the others. */
  const scan = (group: Group, table: DataView): Inode[] => {
    const large: Inode[] = [];
    for (let index = 0; index < group.inodesEverUsed; index++) {
      const inode = new Inode(volume, group.number * inodesPerGroup + index + 1, table, index * inodeSize);
      if (inode.links === 0 || inode.id === journalInode || inode.id === RESIZE_INODE) continue;
      if (inode.xattrBlock !== 0) claim(inode.xattrBlock * blockSize, blockSize);
      if (!visitSmallMap(inode, visitorFor(inode))) large.push(inode);
    }
    return large;
  };

  // Two readers take turns, so that one table is read while another is scanned.
  const waiting = [...groups];
  const work = async (): Promise<void> => {
    const table = Buffer.allocUnsafe(inodesPerGroup * inodeSize);
    for (let group; (group = waiting.shift());) {
      if (volume.pace.due) await volume.pace.rest();
      await volume.disk.read(table.subarray(0, group.inodesEverUsed * inodeSize), group.inodeTable.offset);
      for (const inode of scan(group, viewOf(table))) {
        for (const node of await BlockMap.visit(inode, visitorFor(inode))) claim(node.offset, node.length);
      }
    }
  };
  await allEnded([work(), work()]);
  // Giving up blocks does take a good checksum, which this checks.
  await Inode.readAll(volume, [...reservers]);
  return unite(reserved);
}
