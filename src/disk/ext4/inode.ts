import { crc, crcWord } from "./checksum.js";
import { FilesystemDamagedError } from "./problems.js";
import type { Volume } from "./volume.js";

export const ROOT_INODE = 2;
/** The size of an inode before the fields that ext4 added. */
const BASE_SIZE = 128;

const KINDS = new Map([
  [0x1, "fifo"],
  [0x2, "character-device"],
  [0x4, "directory"],
  [0x6, "block-device"],
  [0x8, "file"],
  [0xa, "symlink"],
  [0xc, "socket"],
] as const);
export type InodeKind = NonNullable<ReturnType<typeof KINDS.get>>;

const FLAGS = { indexed: 0x1000, countsWholeBlocks: 0x40000, extents: 0x80000, inlineData: 0x10000000 };

/** The 60 bytes that hold the top of the block map, or else a short symlink, a device number or inline data. */
export const MAP = { start: 0x28, end: 0x64 };

/** A view of the inode at `start` in a piece of an inode table. */
export class Inode {
  constructor(
    readonly volume: Volume,
    readonly number: number,
    readonly table: Buffer,
    readonly start: number,
  ) {}

  /** Reads an inode that something refers to, so that it has to be sound and in use. */
  static async read(volume: Volume, number: number): Promise<Inode> {
    const { inodesPerGroup, inodeSize, groupCount } = volume.superblock;
    if (number < 1 || number > inodesPerGroup * groupCount)
      throw new FilesystemDamagedError(`there is no inode ${number}`);
    const { inodeTable } = volume.group(Math.floor((number - 1) / inodesPerGroup));
    const offset = inodeTable.offset + ((number - 1) % inodesPerGroup) * inodeSize;
    const inode = new Inode(volume, number, await volume.read({ offset, length: inodeSize }), 0);
    inode.#verify();
    return inode;
  }

  get kind(): InodeKind {
    const kind = KINDS.get((this.#u16(0x0) >>> 12) as 1);
    if (!kind) throw this.damaged("is of no known type");
    return kind;
  }

  get permissions(): number {
    return this.#u16(0x0) & 0o7777;
  }

  get uid(): number {
    return this.#u16(0x2) + this.#u16(0x78) * 2 ** 16;
  }

  get gid(): number {
    return this.#u16(0x18) + this.#u16(0x7a) * 2 ** 16;
  }

  get links(): number {
    return this.#u16(0x1a);
  }

  get size(): number {
    return this.#u32(0x4) + this.#u32(0x6c) * 2 ** 32;
  }

  get allocated(): number {
    const unit = this.has("countsWholeBlocks") ? this.volume.superblock.blockSize : 512;
    return (this.#u32(0x1c) + this.#u16(0x74) * 2 ** 32) * unit;
  }

  get modified(): Date {
    // Two more bits of seconds, under 30 bits of nanoseconds.
    const extra = this.#fieldsEnd >= 0x8c ? this.#u32(0x88) : 0;
    return new Date(((this.#u32(0x10) | 0) + (extra & 3) * 2 ** 32) * 1000 + Math.floor((extra >>> 2) / 1e6));
  }

  /** The block that holds the extended attributes that did not fit in the inode, or 0. */
  get xattrBlock(): number {
    return this.#u32(0x68) + this.#u16(0x76) * 2 ** 32;
  }

  /** The room after the last field, where extended attributes go first. */
  get spare(): Buffer {
    return this.#bytes(this.#fieldsEnd, this.volume.superblock.inodeSize);
  }

  get map(): Buffer {
    return this.#bytes(MAP.start, MAP.end);
  }

  /** Whether `map` leads to blocks. */
  get hasBlocks(): boolean {
    const { kind } = this;
    const long = kind === "symlink" && this.size >= MAP.end - MAP.start;
    return (kind === "file" || kind === "directory" || long) && !this.has("inlineData");
  }

  /** What the checksums of this inode and its blocks start from. Null when the filesystem has none. */
  get checksumSeed(): number | null {
    const { checksumSeed } = this.volume.superblock;
    return checksumSeed === null ? null : crcWord(crcWord(checksumSeed, this.number), this.#u32(0x64));
  }

  has(flag: keyof typeof FLAGS): boolean {
    return (this.#u32(0x20) & FLAGS[flag]) !== 0;
  }

  damaged(problem: string): FilesystemDamagedError {
    return new FilesystemDamagedError(`inode ${this.number} ${problem}`);
  }

  /** Checks one of this inode's blocks against the checksum at `field`, which covers its first `covered` bytes. */
  verifyBlock(block: Buffer, covered: number, field: number): void {
    const seed = this.checksumSeed;
    if (seed === null) return;
    if (field + 4 > block.length || crc(seed, block.subarray(0, covered)) !== block.readUInt32LE(field))
      throw this.damaged("has a block that fails its checksum");
  }

  #verify(): void {
    const { inodeSize, blockSize } = this.volume.superblock;
    const seed = this.checksumSeed;
    if (seed !== null) {
      // The checksum is in two halves, which count as zeros. A small inode has only the low one.
      const wide = this.#fieldsEnd >= 0x84;
      const stored = this.#u16(0x7c) + (wide ? this.#u16(0x82) * 2 ** 16 : 0);
      this.table.writeUInt16LE(0, 0x7c);
      if (wide) this.table.writeUInt16LE(0, 0x82);
      if (crc(seed, this.table) % 2 ** (wide ? 32 : 16) !== stored) throw this.damaged("fails its checksum");
    }
    if (this.links === 0) throw this.damaged("is deleted, but still referred to");
    if (this.#fieldsEnd > inodeSize || this.size > blockSize * 2 ** 32) throw this.damaged("holds impossible sizes");
  }

  get #fieldsEnd(): number {
    return BASE_SIZE + (this.volume.superblock.inodeSize > BASE_SIZE ? this.#u16(BASE_SIZE) : 0);
  }

  #bytes(from: number, to: number): Buffer {
    return this.table.subarray(this.start + from, this.start + to);
  }

  #u16(field: number): number {
    return this.table.readUInt16LE(this.start + field);
  }

  #u32(field: number): number {
    return this.table.readUInt32LE(this.start + field);
  }
}
