import type { DiskReader } from "../../disk/extents.js";
import { OTHER_CONTENTS, recognise } from "../../disk/signatures.js";
import { crc, FIRST_SEED } from "./checksum.js";
import { COMPATIBLE, INCOMPATIBLE, READ_ONLY_COMPATIBLE, unknownFeatures } from "./features.js";
import { FilesystemDamagedError, FilesystemUnsupportedError } from "../problems.js";

export const SUPERBLOCK_OFFSET = 1024;
const SUPERBLOCK_SIZE = 1024;
const MAGIC = 0xef53;
const STATE_CLEAN = 1;
/** Blocks have 1 KiB times a power of two, up to this one. */
const MAX_BLOCK_SHIFT = 6;
const MAX_INODE_SIZE = 1024;
/** 64 TiB with the usual geometry. The table of groups is held in memory. */
const MAX_GROUPS = 2 ** 19;

export interface Superblock {
  readonly blockSize: number;
  readonly blockCount: number;
  /** The block at which group 0 starts. */
  readonly firstBlock: number;
  readonly blocksPerGroup: number;
  readonly groupCount: number;
  readonly inodesPerGroup: number;
  readonly inodeSize: number;
  readonly descriptorSize: number;
  /** Blocks set aside after each copy of the descriptor table, for growth. */
  readonly reservedDescriptorBlocks: number;
  /** The descriptor blocks from this one on lie among the groups that they describe. */
  readonly firstScatteredDescriptorBlock: number;
  /** What every metadata checksum starts from. Null when the filesystem has none. */
  readonly checksumSeed: number | null;
  /** Null when there is no journal, and 0 when it is on another device. */
  readonly journalInode: number | null;
  readonly needsRecovery: boolean;
  /** False once errors were seen, or while a filesystem without a journal is mounted. */
  readonly clean: boolean;
  /** In words, its features that do not matter to reading files, but may change which blocks are in use. */
  readonly unknownFeatures: readonly string[];
  /** The start of the list of inodes that the next mount has to delete or truncate, or 0. */
  readonly firstOrphan: number;
  /** The inode of a file that lists more of them, while it does. */
  readonly orphanFile: number | null;
  /** Whether the group starts with a copy of the superblock. */
  readonly hasCopyIn: (group: number) => boolean;
}

/** Whether the disk starts as ext4 does, whatever its features and its health. */
export async function looksLikeExt4(disk: DiskReader): Promise<boolean> {
  const raw = await readRaw(disk);
  return raw !== null && raw.readUInt32LE(0x18) <= MAX_BLOCK_SHIFT;
}

/** Whether the disk holds ext4 that was never unmounted, whatever its features. */
export async function wasLeftMounted(disk: DiskReader): Promise<boolean> {
  const raw = await readRaw(disk);
  if (!raw) return false;
  return (raw.readUInt32LE(0x60) & INCOMPATIBLE.needsRecovery) !== 0 || !(raw.readUInt16LE(0x3a) & STATE_CLEAN);
}

async function readRaw(disk: DiskReader): Promise<Buffer | null> {
  const raw = Buffer.alloc(SUPERBLOCK_SIZE);
  if (disk.size >= SUPERBLOCK_OFFSET + SUPERBLOCK_SIZE) await disk.read(raw, SUPERBLOCK_OFFSET);
  return raw.readUInt16LE(0x38) === MAGIC ? raw : null;
}

export async function readSuperblock(disk: DiskReader): Promise<Superblock> {
  const raw = await readRaw(disk);
  if (!raw) {
    const other = await recognise(disk, OTHER_CONTENTS);
    if (other) throw new FilesystemUnsupportedError(`the disk holds ${other}, not ext4`);
    throw new FilesystemDamagedError("the disk does not hold ext4");
  }

  const compatible = raw.readUInt32LE(0x5c);
  const incompatible = raw.readUInt32LE(0x60);
  const readOnly = raw.readUInt32LE(0x64);
  const checksummed = (readOnly & READ_ONLY_COMPATIBLE.checksums) !== 0;
  if (checksummed && crc(FIRST_SEED, raw.subarray(0, 0x3fc)) !== raw.readUInt32LE(0x3fc))
    throw new FilesystemDamagedError("the superblock fails its checksum");
  const unknown = unknownFeatures("incompatible", incompatible);
  if (unknown.length > 0) throw notRead(unknown.join(" and "));

  const wide = (incompatible & INCOMPATIBLE.wide) !== 0;
  const blockCount = raw.readUInt32LE(0x4) + (wide ? raw.readUInt32LE(0x150) * 2 ** 32 : 0);
  const firstBlock = raw.readUInt32LE(0x14);
  const blocksPerGroup = raw.readUInt32LE(0x20);
  const seed =
    incompatible & INCOMPATIBLE.checksumSeed ? raw.readUInt32LE(0x270) : crc(FIRST_SEED, raw.subarray(0x68, 0x78));
  const superblock: Superblock = {
    blockSize: 1024 * 2 ** raw.readUInt32LE(0x18),
    blockCount,
    firstBlock,
    blocksPerGroup,
    groupCount: Math.ceil((blockCount - firstBlock) / blocksPerGroup),
    inodesPerGroup: raw.readUInt32LE(0x28),
    // The first revision of the format has no field for it.
    inodeSize: raw.readUInt32LE(0x4c) === 0 ? 128 : raw.readUInt16LE(0x58),
    descriptorSize: wide ? raw.readUInt16LE(0xfe) : 32,
    reservedDescriptorBlocks: raw.readUInt16LE(0xce),
    firstScatteredDescriptorBlock: incompatible & INCOMPATIBLE.metaGroups ? raw.readUInt32LE(0x104) : Infinity,
    checksumSeed: checksummed ? seed : null,
    journalInode: compatible & COMPATIBLE.journal ? raw.readUInt32LE(0xe0) : null,
    needsRecovery: (incompatible & INCOMPATIBLE.needsRecovery) !== 0,
    clean: raw.readUInt16LE(0x3a) === STATE_CLEAN,
    unknownFeatures: [...unknownFeatures("compatible", compatible), ...unknownFeatures("readOnly", readOnly)],
    firstOrphan: raw.readUInt32LE(0xe8),
    orphanFile: readOnly & READ_ONLY_COMPATIBLE.orphansPresent ? raw.readUInt32LE(0x280) : null,
    hasCopyIn(group) {
      if (group === 0) return true;
      if (compatible & COMPATIBLE.twoBackups) return [raw.readUInt32LE(0x24c), raw.readUInt32LE(0x250)].includes(group);
      return (
        !(readOnly & READ_ONLY_COMPATIBLE.sparseBackups) || isPower(group, 3) || isPower(group, 5) || isPower(group, 7)
      );
    },
  };
  checkGeometry(superblock, raw.readUInt32LE(0x0), disk.size);
  return superblock;
}

function checkGeometry(superblock: Superblock, inodeCount: number, diskSize: number): void {
  const { blockSize, blockCount, groupCount, inodesPerGroup, inodeSize, descriptorSize } = superblock;
  const possible =
    blockSize <= 1024 << MAX_BLOCK_SHIFT &&
    superblock.firstBlock <= SUPERBLOCK_OFFSET / blockSize &&
    inodeCount > 0 &&
    inodeCount === groupCount * inodesPerGroup &&
    inodesPerGroup <= blockSize * 8 &&
    inodeSize >= 128 &&
    blockSize % inodeSize === 0 &&
    descriptorSize >= 32 &&
    1024 % descriptorSize === 0;
  if (!possible) throw new FilesystemDamagedError("the superblock holds impossible sizes");
  if (blockCount * blockSize > diskSize) throw new FilesystemDamagedError("the filesystem is larger than its disk");
  if (inodeSize > MAX_INODE_SIZE) throw notRead(`inodes of ${inodeSize} bytes`);
  if (descriptorSize > 64) throw notRead(`group descriptors of ${descriptorSize} bytes`);
  if (groupCount > MAX_GROUPS) throw new FilesystemUnsupportedError(`it has more than ${MAX_GROUPS} block groups`);
}

export function notRead(feature: string): FilesystemUnsupportedError {
  return new FilesystemUnsupportedError(`it uses ${feature}, which msbsnap does not support`);
}

function isPower(value: number, base: number): boolean {
  return value === 1 || (value % base === 0 && isPower(value / base, base));
}
