import {
  appendExtent,
  clip,
  type DiskReader,
  endOf,
  firstEndingAfter,
  type Extent,
  subtract,
  totalLength,
  touches,
  unite,
} from "../../disk/extents.js";
import { freeIn, matchesChecksum, readBlockBitmap } from "./bitmap.js";
import { checkClaims } from "./claims.js";
import { recover } from "./journal.js";
import { orphanedData } from "./orphans.js";
import { Pace } from "../../pacer.js";
import { FilesystemDamagedError, FilesystemUnsupportedError } from "../problems.js";
import { notRead, type Superblock } from "./superblock.js";
import { type Group, Volume } from "./volume.js";

/**
 * Finds what a copy of the disk can leave as holes: free blocks, the spent journal, space that files have set aside, and
 * deleted files that were still open. `allocated` is where the disk holds data; groups that hold none are not examined.
 * A disk that is not fully understood gives the reason instead.
 *
 * After a crash it is the replayed filesystem that counts. Every mount replays first, and Linux itself reuses or
 * discards a block as soon as the transaction that freed it is committed.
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

  const { tables, populated } = await survey(volume, journal);
  const free: Extent[][] = [];
  for (const number of groupsUnder(volume, allocated)) {
    if (volume.pace.due) await volume.pace.rest();
    const range = volume.rangeOf(number);
    if (!subtract([range], clip(tables, range)).some((room) => touches(allocated, room))) continue;
    const group = volume.group(number);
    if (group.freeBlocks === 0) continue;
    free.push(await proveFree(volume, group, tables));
  }

  if (volume.pace.due) await volume.pace.rest();
  const unused = unite([...free.flat(), ...spent]).filter((extent) => touches(allocated, extent));
  const reserved = await checkClaims(volume, populated, unused, allocated);
  // These are marked as in use, so it takes a second look to know that no other file has them.
  const unreadable = unite([...reserved, ...(await orphanedData(volume))]);
  if (unreadable.length === 0) return unused;
  if (unreadable.some((extent) => touches(tables, extent)))
    throw new FilesystemDamagedError("a file claims the filesystem's own tables");
  await checkClaims(volume, populated, unreadable, []);
  return unite([...unused, ...unreadable]);
}

function requireTrustworthy({ checksumSeed, unknownFeatures, clean }: Superblock): void {
  if (checksumSeed === null) throw new FilesystemUnsupportedError("the filesystem has no metadata checksums");
  if (unknownFeatures.length > 0) throw notRead(unknownFeatures.join(" and "));
  if (!clean) throw new FilesystemDamagedError("the filesystem is marked as needing a check");
}

/** Finds the filesystem's own tables, which are in use whatever a bitmap says, and the groups that have inodes. */
async function survey(volume: Volume, journal: readonly Extent[]): Promise<{ tables: Extent[]; populated: Group[] }> {
  const populated: Group[] = [];
  // Ranges that do not overlap can have their starts and ends sorted apart, which is far cheaper than sorting objects.
  const starts = new Float64Array(volume.superblock.groupCount * 4 + journal.length);
  const ends = new Float64Array(starts.length);
  let count = 0;
  const add = (table: Extent): void => {
    if (table.length === 0) return;
    starts[count] = table.offset;
    ends[count++] = endOf(table);
  };
  journal.forEach(add);
  await volume.eachGroup((group) => {
    [volume.headerOf(group.number), group.blockBitmap, group.inodeBitmap, group.inodeTable].forEach(add);
    if (group.inodesEverUsed > 0) populated.push(group);
  });

  const tables: Extent[] = [];
  ends.subarray(0, count).sort();
  starts
    .subarray(0, count)
    .sort()
    .forEach((start, index) => {
      if (start < (ends[index - 1] ?? 0)) throw new FilesystemDamagedError("the filesystem's tables overlap");
      appendExtent(tables, start, (ends[index] as number) - start);
    });
  return { tables, populated };
}

function* groupsUnder(volume: Volume, extents: readonly Extent[]): Generator<number> {
  const { blockSize, firstBlock, blocksPerGroup, groupCount } = volume.superblock;
  for (let group = 0, from = 0; ; from = endOf(volume.rangeOf(group++))) {
    const next = extents[firstEndingAfter(extents, from)];
    group = Math.max(group, Math.floor(((next?.offset ?? Infinity) / blockSize - firstBlock) / blocksPerGroup));
    if (group >= groupCount) return;
    yield group;
  }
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
