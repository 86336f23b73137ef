import { crc, crcWord } from "./checksum.js";
import { KINDS, type NodeKind } from "../node.js";
import { FilesystemDamagedError } from "../problems.js";
import type { Volume } from "./volume.js";

/** The size of an inode before the fields that ext4 added. */
const BASE_SIZE = 128;

/** One read takes in inodes that lie at most this far apart, up to a batch. */
const NEAR = 4;
const BATCH = 1024;

const FLAGS = { indexed: 0x1000, countsWholeBlocks: 0x40000, extents: 0x80000, inlineData: 0x10000000 };

/** The 60 bytes that hold the top of the block map, or else a short symlink, a device number or inline data. */
export const MAP = { start: 0x28, end: 0x64 };

/** Reading numbers through this is much quicker than through a Buffer. */
export function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

type Expected = "in use" | "may be deleted";

/** A view of the inode at `start` in a piece of an inode table. */
export class Inode {
  constructor(
    readonly volume: Volume,
    readonly id: number,
    readonly table: DataView,
    readonly start: number,
  ) {}

  static async read(volume: Volume, number: number, expected?: Expected): Promise<Inode> {
    return (await Inode.readAll(volume, [number], expected)).get(number) as Inode;
  }

  /** Reads inodes that something refers to, so that each has to be sound. Neighbours share one read. */
  static async readAll(
    volume: Volume,
    numbers: readonly number[],
    expected: Expected = "in use",
  ): Promise<Map<number, Inode>> {
    const { inodesPerGroup, inodeSize, groupCount } = volume.superblock;
    const sorted = Uint32Array.from(numbers).sort();
    const groupOf = (number: number): number => Math.floor((number - 1) / inodesPerGroup);
    const inodes = new Map<number, Inode>();
    for (let from = 0, to = 1; from < sorted.length; from = to++) {
      const first = sorted[from] as number;
      if (first < 1 || groupOf(first) >= groupCount) throw new FilesystemDamagedError(`there is no inode ${first}`);
      let last = first;
      for (let next; (next = sorted[to]) && next - last <= NEAR && next - first < BATCH; to++) {
        if (groupOf(next) !== groupOf(first)) break;
        last = next;
      }
      const offset = volume.group(groupOf(first)).inodeTable.offset + ((first - 1) % inodesPerGroup) * inodeSize;
      const table = viewOf(await volume.read({ offset, length: (last - first + 1) * inodeSize }));
      for (let index = from; index < to; index++) {
        const number = sorted[index] as number;
        if (inodes.has(number)) continue;
        const inode = new Inode(volume, number, table, (number - first) * inodeSize);
        inode.#verify(expected);
        inodes.set(number, inode);
      }
    }
    return inodes;
  }

  get kind(): NodeKind {
    const kind = KINDS[this.#u16(0x0) >>> 12];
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

  /** On the list of orphans, the field for the time of deletion holds the next inode, or 0. */
  get nextOrphan(): number {
    return this.#u32(0x14);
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

  get hasXattrs(): boolean {
    const end = this.#fieldsEnd;
    return this.xattrBlock !== 0 || (end + 8 <= this.volume.superblock.inodeSize && this.#u32(end + 4) !== 0);
  }

  get map(): Buffer {
    return this.#bytes(MAP.start, MAP.end);
  }

  /** A device's major and minor numbers, in the old or the new encoding. Both are 0 for a whiteout. */
  get device(): number {
    return this.#u32(MAP.start) || this.#u32(MAP.start + 4);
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
    return checksumSeed === null ? null : crcWord(crcWord(checksumSeed, this.id), this.#u32(0x64));
  }

  has(flag: keyof typeof FLAGS): boolean {
    return (this.#u32(0x20) & FLAGS[flag]) !== 0;
  }

  damaged(problem: string): FilesystemDamagedError {
    return new FilesystemDamagedError(`inode ${this.id} ${problem}`);
  }

  /** Checks one of this inode's blocks against the checksum at `field`, which covers its first `covered` bytes. */
  verifyBlock(block: Buffer, covered: number, field: number): void {
    const seed = this.checksumSeed;
    if (seed === null) return;
    if (field + 4 > block.length || crc(seed, block.subarray(0, covered)) !== block.readUInt32LE(field))
      throw this.damaged("has a block that fails its checksum");
  }

  #verify(expected: Expected): void {
    const { inodeSize, blockSize } = this.volume.superblock;
    const seed = this.checksumSeed;
    if (seed !== null) {
      // The checksum is in two halves, which count as zeros. A small inode has only the low one.
      const wide = this.#fieldsEnd >= 0x84;
      const stored = this.#u16(0x7c) + (wide ? this.#u16(0x82) * 2 ** 16 : 0);
      this.table.setUint16(this.start + 0x7c, 0);
      if (wide) this.table.setUint16(this.start + 0x82, 0);
      if (crc(seed, this.#bytes(0, inodeSize)) % 2 ** (wide ? 32 : 16) !== stored)
        throw this.damaged("fails its checksum");
    }
    if (this.links === 0 && expected === "in use") throw this.damaged("is deleted, but still referred to");
    if (this.#fieldsEnd > inodeSize || this.size > blockSize * 2 ** 32) throw this.damaged("holds impossible sizes");
  }

  get #fieldsEnd(): number {
    return BASE_SIZE + (this.volume.superblock.inodeSize > BASE_SIZE ? this.#u16(BASE_SIZE) : 0);
  }

  #bytes(from: number, to: number): Buffer {
    return Buffer.from(this.table.buffer, this.table.byteOffset + this.start + from, to - from);
  }

  #u16(field: number): number {
    return this.table.getUint16(this.start + field, true);
  }

  #u32(field: number): number {
    return this.table.getUint32(this.start + field, true);
  }
}
