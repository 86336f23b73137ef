import type { DiskReader, Extent } from "../../disk/extents.js";
import { crcAround, crcWord } from "./checksum.js";
import type { Pace } from "../../pacer.js";
import { FilesystemDamagedError } from "../problems.js";
import { readSuperblock, type Superblock, SUPERBLOCK_OFFSET } from "./superblock.js";

const NO_INODE_TABLE = 0x1;
const NO_BLOCK_BITMAP = 0x2;

export interface Group {
  readonly number: number;
  readonly blockBitmap: Extent;
  readonly inodeBitmap: Extent;
  readonly inodeTable: Extent;
  /** The block bitmap was never written: the group holds nothing but the filesystem's own tables. */
  readonly untouched: boolean;
  readonly freeBlocks: number;
  /** How many inodes at the start of the table have ever been used. The rest may hold anything. */
  readonly inodesEverUsed: number;
  /** As many low bits of the block bitmap's checksum as the descriptor has room for. */
  readonly blockBitmapChecksum: number;
}

/** A disk seen as block groups. Every extent that it gives is in bytes, and lies inside the filesystem. */
export class Volume {
  readonly #groups = new Map<number, Group>();
  readonly #descriptors: Buffer;
  /** How many descriptor blocks follow the superblock and each of its copies. */
  readonly #leadingBlocks: number;
  readonly #groupsPerBlock: number;

  private constructor(
    readonly disk: DiskReader,
    readonly superblock: Superblock,
    readonly pace: Pace,
  ) {
    this.#groupsPerBlock = superblock.blockSize / superblock.descriptorSize;
    const blocks = Math.ceil(superblock.groupCount / this.#groupsPerBlock);
    this.#leadingBlocks = Math.min(blocks, superblock.firstScatteredDescriptorBlock);
    this.#descriptors = Buffer.alloc(blocks * superblock.blockSize);
  }

  static async open(disk: DiskReader, pace: Pace): Promise<Volume> {
    const volume = new Volume(disk, await readSuperblock(disk), pace);
    await volume.#readDescriptors();
    return volume;
  }

  blocks(first: number, count = 1): Extent {
    const { blockSize, blockCount } = this.superblock;
    if (first + count > blockCount)
      throw new FilesystemDamagedError(`block ${first} reaches past the filesystem's end`);
    return { offset: first * blockSize, length: count * blockSize };
  }

  async read({ offset, length }: Extent): Promise<Buffer> {
    if (this.pace.due) await this.pace.rest();
    const bytes = Buffer.allocUnsafe(length);
    await this.disk.read(bytes, offset);
    return bytes;
  }

  group(number: number): Group {
    const group = this.#groups.get(number) ?? this.#parseGroup(number);
    this.#groups.set(number, group);
    return group;
  }

  /** Visits every group without holding on to it: a large disk has many, and most are empty. */
  async eachGroup(visit: (group: Group) => void): Promise<void> {
    for (let number = 0; number < this.superblock.groupCount; number++) {
      if (number % 256 === 0 && this.pace.due) await this.pace.rest();
      visit(this.#parseGroup(number));
    }
  }

  /** All of a group's blocks. */
  rangeOf(group: number): Extent {
    const first = this.#startOf(group);
    return this.blocks(first, Math.min(this.superblock.blocksPerGroup, this.superblock.blockCount - first));
  }

  /** The superblock and descriptors, or their copies, at the start of a group. */
  headerOf(group: number): Extent {
    const { hasCopyIn, firstScatteredDescriptorBlock, reservedDescriptorBlocks } = this.superblock;
    const copy = Number(hasCopyIn(group));
    const scattered = group >= firstScatteredDescriptorBlock * this.#groupsPerBlock;
    const descriptors = scattered
      ? Number([0, 1, this.#groupsPerBlock - 1].includes(group % this.#groupsPerBlock))
      : copy * (this.#leadingBlocks + reservedDescriptorBlocks);
    return this.blocks(this.#startOf(group), copy + descriptors);
  }

  #startOf(group: number): number {
    return this.superblock.firstBlock + group * this.superblock.blocksPerGroup;
  }

  async #readDescriptors(): Promise<void> {
    const { blockSize, hasCopyIn } = this.superblock;
    const afterSuperblock = Math.floor(SUPERBLOCK_OFFSET / blockSize) + 1;
    (await this.read(this.blocks(afterSuperblock, this.#leadingBlocks))).copy(this.#descriptors);
    for (let index = this.#leadingBlocks; index * blockSize < this.#descriptors.length; index++) {
      const group = index * this.#groupsPerBlock;
      const block = group === 0 ? afterSuperblock : this.#startOf(group) + Number(hasCopyIn(group));
      (await this.read(this.blocks(block))).copy(this.#descriptors, index * blockSize);
    }
  }

  #parseGroup(number: number): Group {
    const { descriptorSize, checksumSeed, inodesPerGroup, inodeSize, blockSize } = this.superblock;
    const raw = this.#descriptors.subarray(number * descriptorSize, (number + 1) * descriptorSize);
    if (
      checksumSeed !== null &&
      (crcAround(crcWord(checksumSeed, number), raw, 0x1e, 2) & 0xffff) !== raw.readUInt16LE(0x1e)
    )
      throw new FilesystemDamagedError(`the descriptor of block group ${number} fails its checksum`);

    const flags = raw.readUInt16LE(0x12);
    return {
      number,
      blockBitmap: this.blocks(field(raw, 0x0, 0x20, 4)),
      inodeBitmap: this.blocks(field(raw, 0x4, 0x24, 4)),
      inodeTable: this.blocks(field(raw, 0x8, 0x28, 4), Math.ceil((inodesPerGroup * inodeSize) / blockSize)),
      untouched: (flags & NO_BLOCK_BITMAP) !== 0,
      freeBlocks: field(raw, 0xc, 0x2c, 2),
      inodesEverUsed: flags & NO_INODE_TABLE ? 0 : inodesPerGroup - field(raw, 0x1c, 0x32, 2),
      blockBitmapChecksum: field(raw, 0x18, 0x38, 2),
    };
  }
}

/** A 64-byte descriptor keeps the high half of each number in its second part. */
function field(descriptor: Buffer, low: number, high: number, width: 2 | 4): number {
  const above = descriptor.length > 32 ? descriptor.readUIntLE(high, width) : 0;
  return descriptor.readUIntLE(low, width) + (above === 0 ? 0 : above * 256 ** width);
}
