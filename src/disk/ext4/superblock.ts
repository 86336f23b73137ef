import type { DiskReader } from "../extents.js";
import { crc, FIRST_SEED } from "./checksum.js";
import { FilesystemDamagedError, FilesystemUnsupportedError } from "./problems.js";

export const SUPERBLOCK_OFFSET = 1024;
const SUPERBLOCK_SIZE = 1024;
const MAGIC = 0xef53;
const STATE_CLEAN = 1;
/** 64 TiB with the usual geometry. The table of groups is held in memory. */
const MAX_GROUPS = 2 ** 19;

// The features that this reader knows, by the superblock field that holds them.
const COMPATIBLE = {
  journal: 0x4,
  xattrs: 0x8,
  resizeInode: 0x10,
  directoryIndex: 0x20,
  twoBackups: 0x200,
  fastCommit: 0x400,
  stableInodes: 0x800,
  orphanFile: 0x1000,
};
const INCOMPATIBLE = {
  fileTypes: 0x2,
  needsRecovery: 0x4,
  metaGroups: 0x10,
  extents: 0x40,
  wide: 0x80,
  flexibleGroups: 0x200,
  checksumSeed: 0x2000,
  largeDirectories: 0x4000,
  inlineData: 0x8000,
};
const READ_ONLY_COMPATIBLE = {
  sparseBackups: 0x1,
  largeFiles: 0x2,
  hugeFiles: 0x8,
  manySubdirectories: 0x20,
  largeInodes: 0x40,
  quota: 0x100,
  checksums: 0x400,
  projects: 0x2000,
  orphansPresent: 0x10000,
};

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
  /** It has features that do not matter to reading files, but may change which blocks are in use. */
  readonly hasUnknownFeatures: boolean;
  /** Whether the group starts with a copy of the superblock. */
  readonly hasCopyIn: (group: number) => boolean;
}

export async function readSuperblock(disk: DiskReader): Promise<Superblock> {
  const raw = Buffer.alloc(SUPERBLOCK_SIZE);
  if (disk.size >= SUPERBLOCK_OFFSET + SUPERBLOCK_SIZE) await disk.read(raw, SUPERBLOCK_OFFSET);
  if (raw.readUInt16LE(0x38) !== MAGIC) throw new FilesystemDamagedError("the disk does not hold ext4");

  const compatible = raw.readUInt32LE(0x5c);
  const incompatible = raw.readUInt32LE(0x60);
  const readOnly = raw.readUInt32LE(0x64);
  const checksummed = (readOnly & READ_ONLY_COMPATIBLE.checksums) !== 0;
  if (checksummed && crc(FIRST_SEED, raw.subarray(0, 0x3fc)) !== raw.readUInt32LE(0x3fc))
    throw new FilesystemDamagedError("the superblock fails its checksum");
  const unknown = unknownBits(incompatible, INCOMPATIBLE);
  if (unknown !== 0)
    throw new FilesystemUnsupportedError(
      `it uses ext4 features that msbsnap does not know (0x${unknown.toString(16)})`,
    );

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
    inodeSize: raw.readUInt16LE(0x58),
    descriptorSize: wide ? raw.readUInt16LE(0xfe) : 32,
    reservedDescriptorBlocks: raw.readUInt16LE(0xce),
    firstScatteredDescriptorBlock: incompatible & INCOMPATIBLE.metaGroups ? raw.readUInt32LE(0x104) : Infinity,
    checksumSeed: checksummed ? seed : null,
    journalInode: compatible & COMPATIBLE.journal ? raw.readUInt32LE(0xe0) : null,
    needsRecovery: (incompatible & INCOMPATIBLE.needsRecovery) !== 0,
    clean: raw.readUInt16LE(0x3a) === STATE_CLEAN,
    hasUnknownFeatures: unknownBits(compatible, COMPATIBLE) + unknownBits(readOnly, READ_ONLY_COMPATIBLE) !== 0,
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
    blockSize <= 65536 &&
    superblock.firstBlock <= SUPERBLOCK_OFFSET / blockSize &&
    inodeCount > 0 &&
    inodeCount === groupCount * inodesPerGroup &&
    inodesPerGroup <= blockSize * 8 &&
    inodeSize >= 128 &&
    inodeSize <= 1024 &&
    blockSize % inodeSize === 0 &&
    (descriptorSize === 32 || descriptorSize === 64);
  if (!possible) throw new FilesystemDamagedError("the superblock holds impossible sizes");
  if (blockCount * blockSize > diskSize) throw new FilesystemDamagedError("the filesystem is larger than its disk");
  if (groupCount > MAX_GROUPS) throw new FilesystemUnsupportedError(`it has more than ${MAX_GROUPS} block groups`);
}

export function unknownBits(field: number, known: Readonly<Record<string, number>>): number {
  return Object.values(known).reduce((rest, bit) => rest & ~bit, field) >>> 0;
}

function isPower(value: number, base: number): boolean {
  return value === 1 || (value % base === 0 && isPower(value / base, base));
}
