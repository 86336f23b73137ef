import { type DiskReader, type Extent, subtract, totalLength, unite } from "../../disk/extents.js";
import { BlockMap } from "./block-map.js";
import { crc, crcAround, FIRST_SEED } from "./checksum.js";
import { JOURNAL as FEATURES, unknownFeatures } from "./features.js";
import { Inode } from "./inode.js";
import { FilesystemDamagedError, FilesystemUnsupportedError } from "../problems.js";
import { Volume } from "./volume.js";

// Unlike the rest of ext4, the journal is big-endian.
const MAGIC = 0xc03b3998;
const HEADER_SIZE = 12;
const BLOCK_TYPES = { descriptor: 1, commit: 2, oldSuperblock: 3, superblock: 4, revoke: 5 };
/** Asynchronous commits, the older checksums and fast commits. They matter only to a replay. */
const REPLAY_FEATURES = 0x4 | 0x8 | 0x20;
const TAG_FLAGS = { escaped: 0x1, sameUuid: 0x2, last: 0x8 };

/** A newer copy of a block, waiting in the journal. */
interface Write {
  readonly block: number;
  readonly position: number;
  /** It began with the journal's magic number, which was blanked so as not to look like a header. */
  readonly escaped: boolean;
}

interface Transaction {
  readonly writes: Write[];
  readonly revoked: number[];
  /** Matters only once it is committed: a crash may leave the last one half written. */
  intact: boolean;
}

export interface Recovery {
  /** The filesystem as the guest would see it at its next boot. */
  readonly volume: Volume;
  /** The journal's place on the disk. */
  readonly journal: readonly Extent[];
  /** The parts of the journal that recovery has no use for. */
  readonly spent: readonly Extent[];
  /** Why the journal cannot vouch for what is in use, though files can be read. */
  readonly doubt: string | null;
}

/** Replays the journal in memory. The disk is never written. */
export async function recover(stored: Volume): Promise<Recovery> {
  const { journalInode, needsRecovery, blockSize } = stored.superblock;
  if (journalInode === null && !needsRecovery) return { volume: stored, journal: [], spent: [], doubt: null };
  if (!journalInode) throw new FilesystemUnsupportedError("its journal is not on this disk");

  const inode = await Inode.read(stored, journalInode);
  const map = await BlockMap.read(inode);
  const journal = unite(map.locate({ offset: 0, length: inode.size }));
  if (inode.size < blockSize || totalLength(journal) !== inode.size) throw damaged("has holes");
  const log = new Log(stored, map.reader(), await readBlocks(map.reader(), 0, 1, blockSize));
  await log.scan();

  const needed = unite(log.needed.flatMap((range) => map.locate(range)));
  const volume = log.writes.size === 0 ? stored : await Volume.open(log.replayed(), stored.pace);
  return { volume, journal, spent: subtract(journal, needed), doubt: log.doubt };
}

/** The journal's ring of blocks. A position is a block's number within the journal. */
class Log {
  /** The last committed write to each block. */
  readonly writes = new Map<number, Write>();
  readonly #blockSize: number;
  readonly #ring: { readonly first: number; readonly length: number };
  /** Where the oldest transaction starts, or 0 when there is nothing to replay. */
  readonly #start: number;
  readonly #wide: boolean;
  readonly #seed: number | null;
  #sequence: number;
  #blocksRead = 0;
  #blocksCommitted = 0;

  constructor(
    private readonly volume: Volume,
    private readonly file: DiskReader,
    private readonly header: Buffer,
  ) {
    const { blockSize, needsRecovery } = volume.superblock;
    const [end, first] = [header.readUInt32BE(0x10), header.readUInt32BE(0x14)];
    const features = header.readUInt32BE(0x28);
    this.#blockSize = blockSize;
    this.#ring = { first, length: end - first };
    this.#sequence = header.readUInt32BE(0x18);
    this.#start = header.readUInt32BE(0x1c);
    this.#wide = (features & FEATURES.wide) !== 0;
    this.#seed = features & FEATURES.checksums ? crc(FIRST_SEED, header.subarray(0x30, 0x40)) : null;

    if (header.readUInt32BE(0) === MAGIC && header.readUInt32BE(4) === BLOCK_TYPES.oldSuperblock)
      throw new FilesystemUnsupportedError("its journal has the first version's format");
    const sound =
      header.readUInt32BE(0) === MAGIC &&
      header.readUInt32BE(4) === BLOCK_TYPES.superblock &&
      header.readUInt32BE(0xc) === blockSize &&
      first === 1 &&
      end > first &&
      end * blockSize <= file.size &&
      this.#start < end &&
      (this.#seed === null || crcAround(FIRST_SEED, header.subarray(0, 1024), 0xfc) === header.readUInt32BE(0xfc));
    if (!sound) throw damaged("has a damaged superblock");
    if (this.#start !== 0 && !needsRecovery) throw damaged("holds changes that the superblock does not expect");
    const unknown = [
      ...unknownFeatures("journal", needsRecovery ? features : features & ~REPLAY_FEATURES),
      ...unknownFeatures("journalReadOnly", header.readUInt32BE(0x2c)),
    ];
    if (unknown.length > 0)
      throw new FilesystemUnsupportedError(`its journal uses ${unknown.join(" and ")}, which msbsnap cannot replay`);
  }

  get doubt(): string | null {
    if (this.header.readUInt32BE(0x20) !== 0) return "the journal has recorded an error";
    return this.#start !== 0 && this.#seed === null ? "the journal needs replaying and has no checksums" : null;
  }

  /** The byte ranges of the journal that recovery reads: its superblock, and every committed transaction. */
  get needed(): Extent[] {
    return [[0, 1] as const, ...this.#spans(0, this.#blocksCommitted)].map(([position, count]) => ({
      offset: position * this.#blockSize,
      length: count * this.#blockSize,
    }));
  }

  async scan(): Promise<void> {
    if (this.#start === 0) return;
    for (let transaction; (transaction = await this.#readTransaction());) {
      if (!transaction.intact) throw damaged(`has a damaged transaction (${this.#sequence})`);
      for (const write of transaction.writes) this.writes.set(write.block, write);
      // A revoked block was freed, and may since hold file data that an old copy must not overwrite.
      for (const block of transaction.revoked) this.writes.delete(block);
      this.#blocksCommitted = this.#blocksRead;
      this.#sequence = (this.#sequence + 1) >>> 0;
    }
  }

  /** The disk with the committed writes laid over it. */
  replayed(): DiskReader {
    const { disk } = this.volume;
    const size = this.#blockSize;
    return {
      size: disk.size,
      read: async (target, offset) => {
        await disk.read(target, offset);
        for (let block = Math.floor(offset / size); block * size < offset + target.length; block++) {
          const write = this.writes.get(block);
          if (!write) continue;
          const copy = await readBlocks(this.file, write.position, 1, size);
          if (write.escaped) copy.writeUInt32BE(MAGIC);
          copy.copy(target, Math.max(0, block * size - offset), Math.max(0, offset - block * size));
        }
      },
    };
  }

  /** The next transaction, or nothing if the log ends before its commit. */
  async #readTransaction(): Promise<Transaction | undefined> {
    const transaction: Transaction = { writes: [], revoked: [], intact: true };
    while (this.#blocksRead < this.#ring.length) {
      const block = await this.#next(1);
      if (block.readUInt32BE(0) !== MAGIC || block.readUInt32BE(8) !== this.#sequence) return undefined;
      const type = block.readUInt32BE(4);
      const field = type === BLOCK_TYPES.commit ? 0x10 : block.length - 4;
      if (this.#seed !== null && crcAround(this.#seed, block, field) !== block.readUInt32BE(field))
        transaction.intact = false;
      if (type === BLOCK_TYPES.commit) return transaction;

      const body = this.#seed === null ? block : block.subarray(0, field);
      if (type === BLOCK_TYPES.descriptor) await this.#addWrites(body, transaction);
      else if (type === BLOCK_TYPES.revoke) this.#addRevoked(body, transaction);
      else throw damaged("holds a block of no known type");
    }
    return undefined;
  }

  /** A descriptor has a tag for each of the blocks that follow it. */
  async #addWrites(descriptor: Buffer, transaction: Transaction): Promise<void> {
    const tagSize = this.#seed !== null ? 16 : this.#wide ? 12 : 8;
    const tags: number[] = [];
    for (let at = HEADER_SIZE, flags = 0; at + tagSize <= descriptor.length && !(flags & TAG_FLAGS.last);) {
      tags.push(at);
      flags = descriptor.readUInt16BE(at + 6);
      at += tagSize + (flags & TAG_FLAGS.sameUuid ? 0 : 16);
    }

    const size = this.#blockSize;
    const firstIndex = this.#blocksRead;
    const copies = await this.#next(tags.length);
    const seed = this.#seed === null ? null : crc(this.#seed, descriptor.subarray(8, HEADER_SIZE));
    for (const [index, at] of tags.entries()) {
      const block = descriptor.readUInt32BE(at) + (this.#wide ? descriptor.readUInt32BE(at + 8) * 2 ** 32 : 0);
      const copy = copies.subarray(index * size, (index + 1) * size);
      const matches = seed === null || crc(seed, copy) === descriptor.readUInt32BE(at + 12);
      if (!matches || (block + 1) * size > this.volume.disk.size) transaction.intact = false;
      const escaped = (descriptor.readUInt16BE(at + 6) & TAG_FLAGS.escaped) !== 0;
      transaction.writes.push({ block, position: this.#positionOf(firstIndex + index), escaped });
    }
  }

  #addRevoked(record: Buffer, transaction: Transaction): void {
    const end = record.readUInt32BE(HEADER_SIZE);
    const width = this.#wide ? 8 : 4;
    if (end > record.length) transaction.intact = false;
    else
      for (let at = HEADER_SIZE + 4; at + width <= end; at += width)
        transaction.revoked.push(this.#wide ? Number(record.readBigUInt64BE(at)) : record.readUInt32BE(at));
  }

  async #next(count: number): Promise<Buffer> {
    if (this.volume.pace.due) await this.volume.pace.rest();
    if (count > this.#ring.length) throw damaged("has a transaction longer than itself");
    const parts: Buffer[] = [];
    for (const [position, length] of this.#spans(this.#blocksRead, count))
      parts.push(await readBlocks(this.file, position, length, this.#blockSize));
    this.#blocksRead += count;
    return Buffer.concat(parts);
  }

  #positionOf(index: number): number {
    const { first, length } = this.#ring;
    return first + ((this.#start - first + index) % length);
  }

  /** The position and length of `count` blocks of the log from `index` on, in two parts where they wrap. */
  #spans(index: number, count: number): (readonly [number, number])[] {
    const { first, length } = this.#ring;
    const position = this.#positionOf(index);
    const straight = Math.min(count, first + length - position);
    return [[position, straight] as const, [first, count - straight] as const].filter(([, blocks]) => blocks > 0);
  }
}

async function readBlocks(file: DiskReader, position: number, count: number, blockSize: number): Promise<Buffer> {
  const bytes = Buffer.allocUnsafe(count * blockSize);
  await file.read(bytes, position * blockSize);
  return bytes;
}

function damaged(problem: string): FilesystemDamagedError {
  return new FilesystemDamagedError(`the journal ${problem}`);
}
