import { crcAround, FIRST_SEED } from "../ext4/checksum.js";

/** The superblock's checksum covers the rest of its block, and blocks are at most this large. */
export const HEAD_BYTES: number = 64 << 10;
const START = 1024;
const MAGIC = 0xe0f5e1e2;
const HAS_CHECKSUM = 1;

export interface Outline {
  readonly size: number;
  /** Its first `HEAD_BYTES`, filled up with zeros. */
  readonly head: Buffer;
}

export interface Superblock {
  readonly blockSize: number;
  readonly blocks: number;
  readonly rootId: number;
  /** Where the inodes and the shared attributes start, in bytes. */
  readonly inodesAt: number;
  readonly xattrsAt: number;
  /** The time of every inode that is too small to hold its own, in seconds. */
  readonly builtAt: number;
  readonly requiredFeatures: number;
  /** How many other files hold its data. */
  readonly extraDevices: number;
}

export function parseSuperblock(head: Buffer): Superblock {
  const blockSize = 2 ** head.readUInt8(START + 12);
  return {
    blockSize,
    rootId: head.readUInt16LE(START + 14),
    builtAt: Number(head.readBigInt64LE(START + 24)),
    blocks: head.readUInt32LE(START + 36),
    inodesAt: head.readUInt32LE(START + 40) * blockSize,
    xattrsAt: head.readUInt32LE(START + 44) * blockSize,
    requiredFeatures: head.readUInt32LE(START + 80),
    extraDevices: head.readUInt16LE(START + 86),
  };
}

/** Why a file is not a well-formed EROFS, or null if it is. */
export function erofsFault({ size, head }: Outline): string | null {
  if (size === 0) return "is empty";
  if (head.readUInt32LE(START) !== MAGIC) return "is not an EROFS filesystem";
  const { blockSize, blocks } = parseSuperblock(head);
  if (blockSize < 512 || blockSize > HEAD_BYTES) return "has a damaged superblock";
  if (size !== blockSize * blocks) return `has ${size} bytes, not the ${blockSize * blocks} that it states`;
  if (!(head.readUInt32LE(START + 8) & HAS_CHECKSUM)) return null;
  const covered = head.subarray(START, blockSize > START ? blockSize : START + blockSize);
  return crcAround(FIRST_SEED, covered, 4) === covered.readUInt32LE(4) ? null : "has a damaged superblock";
}
