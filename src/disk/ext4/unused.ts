import {
  clip,
  type DiskReader,
  endOf,
  type Extent,
  firstEndingAfter,
  subtract,
  totalLength,
  unite,
} from "../extents.js";
import { freeIn, matchesChecksum, readBlockBitmap } from "./bitmap.js";
import { BlockMap } from "./block-map.js";
import { Inode } from "./inode.js";
import { recover } from "./journal.js";
import { Pace } from "./pace.js";
import { FilesystemDamagedError, FilesystemUnsupportedError } from "./problems.js";
import type { Superblock } from "./superblock.js";
import { type Group, Volume } from "./volume.js";

/** Holes are made in whole pages. With smaller blocks, deleted data would stay behind in the pages that it shares. */
const PAGE = 4096;
/** It maps only the blocks reserved for descriptors, which are never dropped. */
const RESIZE_INODE = 7;

/**
 * Finds what a copy of the disk can leave as holes: free blocks and the spent journal. `allocated` is where the disk
 * holds data; groups that hold none are not examined. A disk that is not fully understood gives the reason instead.
 */
export async function findUnused(
  disk: DiskReader,
  allocated: readonly Extent[],
  signal?: AbortSignal,
): Promise<{ unused: Extent[] } | { keptBecause: string }> {
  try {
    return { unused: await proveUnused(await Volume.open(disk, new Pace(signal)), allocated) };
  } catch (error) {
    if (error instanceof FilesystemDamagedError || error instanceof FilesystemUnsupportedError)
      return { keptBecause: error.reason };
    throw error;
  }
}

async function proveUnused(stored: Volume, allocated: readonly Extent[]): Promise<Extent[]> {
  requireTrustworthy(stored.superblock);
  const { volume, journal, spent, doubt } = await recover(stored);
  if (doubt) throw new FilesystemUnsupportedError(doubt);
  requireTrustworthy(volume.superblock);
  if (volume.superblock.blockCount !== stored.superblock.blockCount)
    throw new FilesystemUnsupportedError("the filesystem was being resized");

  const groups = await readGroups(volume);
  const tables = locateTables(volume, groups, journal);
  const data = subtract(allocated, tables);
  const free: Extent[][] = [];
  for (const group of groups) {
    if (group.freeBlocks === 0 || !touches(data, volume.rangeOf(group.number))) continue;
    const freeNow = await proveFree(volume, group, tables);
    free.push(volume === stored ? freeNow : subtract(freeNow, await usedBeforeReplay(stored, group.number)));
  }

  const unused = unite([...free.flat(), ...spent]).filter((extent) => touches(allocated, extent));
  if (unused.length > 0) for (const group of groups) await requireUnclaimed(volume, group, unused);
  return unused;
}

function requireTrustworthy({ checksumSeed, hasUnknownFeatures, clean, blockSize }: Superblock): void {
  if (checksumSeed === null) throw new FilesystemUnsupportedError("the filesystem has no metadata checksums");
  if (hasUnknownFeatures) throw new FilesystemUnsupportedError("it uses ext4 features that msbsnap does not know");
  if (!clean) throw new FilesystemDamagedError("the filesystem is marked as needing a check");
  if (blockSize < PAGE) throw new FilesystemUnsupportedError("the filesystem's blocks are smaller than 4 KiB");
}

async function readGroups(volume: Volume): Promise<Group[]> {
  const groups: Group[] = [];
  while (groups.length < volume.superblock.groupCount) {
    if (volume.pace.due) await volume.pace.rest();
    groups.push(volume.group(groups.length));
  }
  return groups;
}

/** What is in use whatever a bitmap says. */
function locateTables(volume: Volume, groups: readonly Group[], journal: readonly Extent[]): Extent[] {
  const parts = [...journal];
  for (const group of groups)
    parts.push(volume.headerOf(group.number), group.blockBitmap, group.inodeBitmap, group.inodeTable);
  const tables = unite(parts);
  if (totalLength(tables) !== totalLength(parts)) throw new FilesystemDamagedError("the filesystem's tables overlap");
  return tables;
}

/** The group's free blocks, provided that its bitmap, its descriptor and the place of the tables all agree. */
async function proveFree(volume: Volume, group: Group, tables: readonly Extent[]): Promise<Extent[]> {
  const range = volume.rangeOf(group.number);
  const damaged = (problem: string): Error => new FilesystemDamagedError(`block group ${group.number} ${problem}`);
  let free = subtract([range], clip(tables, range));
  if (!group.untouched) {
    const bitmap = await readBlockBitmap(volume, group);
    if (!matchesChecksum(volume, group, bitmap)) throw damaged("has a bitmap that fails its checksum");
    free = freeIn(volume, group, bitmap);
  }
  if (free.some((extent) => touches(tables, extent))) throw damaged("marks the filesystem's own tables as free");
  if (totalLength(free) !== group.freeBlocks * volume.superblock.blockSize) throw damaged("miscounts its free blocks");
  return free;
}

/**
 * A crash can fall between writing a bitmap and writing its checksum, so this one is taken as it is. That is safe,
 * since it only adds to what is kept.
 */
async function usedBeforeReplay(stored: Volume, number: number): Promise<Extent[]> {
  const group = stored.group(number);
  if (group.untouched) return [];
  return subtract([stored.rangeOf(number)], freeIn(stored, group, await readBlockBitmap(stored, group)));
}

/**
 * Asks the inodes too. A stale bitmap has a good checksum, and e2fsck would mend it from the inodes without losing a
 * file. Their checksums are not needed: an inode can only object.
 */
async function requireUnclaimed(volume: Volume, group: Group, unused: readonly Extent[]): Promise<void> {
  const { inodeSize, inodesPerGroup, journalInode } = volume.superblock;
  if (group.inodesEverUsed <= 0) return;
  const table = await volume.read({ offset: group.inodeTable.offset, length: group.inodesEverUsed * inodeSize });
  for (let index = 0; index < group.inodesEverUsed; index++) {
    const inode = new Inode(volume, group.number * inodesPerGroup + index + 1, table, index * inodeSize);
    if (inode.links === 0 || inode.number === journalInode || inode.number === RESIZE_INODE) continue;
    const { runs, nodes } = BlockMap.within(inode) ?? (await BlockMap.read(inode));
    if (inode.xattrBlock !== 0) nodes.push(volume.blocks(inode.xattrBlock));
    if (
      runs.some(({ diskOffset, length }) => touches(unused, { offset: diskOffset, length })) ||
      nodes.some((node) => touches(unused, node))
    )
      throw inode.damaged("uses blocks that are marked as free");
  }
}

function touches(extents: readonly Extent[], range: Extent): boolean {
  const next = extents[firstEndingAfter(extents, range.offset)];
  return next !== undefined && next.offset < endOf(range);
}
