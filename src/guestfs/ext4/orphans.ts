import { clip, type Extent, unite } from "../../disk/extents.js";
import { BlockMap } from "./block-map.js";
import { openContent } from "./content.js";
import { Inode } from "./inode.js";
import { FilesystemDamagedError } from "../problems.js";
import type { Volume } from "./volume.js";

/** A block of the orphan file ends with a magic number and a checksum. */
const TAIL_SIZE = 8;

/**
 * The data of files that were deleted while still open when the guest crashed. Their blocks count as in use until the
 * next mount, which frees them unread.
 */
export async function orphanedData(volume: Volume): Promise<Extent[]> {
  const orphans = new Map<number, Inode>();
  for (let number = volume.superblock.firstOrphan; number !== 0;) {
    if (orphans.has(number)) throw new FilesystemDamagedError("the list of deleted files that were open loops");
    const inode = await Inode.read(volume, number, "may be deleted");
    orphans.set(number, inode);
    number = inode.nextOrphan;
  }
  const listed = await Inode.readAll(volume, await readOrphanFile(volume), "may be deleted");

  const data: Extent[] = [];
  for (const inode of [...orphans.values(), ...listed.values()]) {
    // One that still has a name was being truncated.
    if (inode.links > 0 || inode.kind !== "file") continue;
    for (const { diskOffset, length } of (await BlockMap.read(inode)).runs) data.push({ offset: diskOffset, length });
  }
  return unite(data);
}

async function readOrphanFile(volume: Volume): Promise<number[]> {
  const { orphanFile, blockSize } = volume.superblock;
  if (orphanFile === null) return [];
  const content = await openContent(await Inode.read(volume, orphanFile));
  const block = Buffer.allocUnsafe(blockSize);
  const numbers = new Set<number>();
  for (let offset = 0; clip(content.stored, { offset, length: blockSize }).length > 0; offset += blockSize) {
    if (volume.pace.due) await volume.pace.rest();
    await content.read(block, offset);
    for (let at = 0; at < blockSize - TAIL_SIZE; at += 4) numbers.add(block.readUInt32LE(at));
  }
  numbers.delete(0);
  return [...numbers];
}
