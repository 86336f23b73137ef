import { KINDS, type NodeKind } from "../node.js";
import { imageDamaged, type Volume } from "./volume.js";

/** An inode's id counts these. A compact inode takes one, and an extended one two. */
const SLOT = 32;
const XATTR_HEADER = 12;
/** The most that a `Date` holds. */
const MAX_MS = 8.64e15;

export class Inode {
  readonly kind: NodeKind;
  readonly permissions: number;
  readonly uid: number;
  readonly gid: number;
  readonly links: number;
  readonly size: number;
  readonly modified: Date;
  /** How its data is stored. */
  readonly layout: number;
  /** By kind and layout: a device's numbers, the first block, or the form of the chunks. */
  readonly address: number;
  /** Its attributes follow it, and then its last bytes or the list of its chunks. */
  readonly xattrsAt: number;
  readonly tailAt: number;

  constructor(
    readonly volume: Volume,
    readonly id: number,
    raw: Buffer,
  ) {
    const [extended, xattrWords, mode] = [raw.length > SLOT, raw.readUInt16LE(2), raw.readUInt16LE(4)];
    const kind = KINDS[mode >>> 12];
    if (!kind || raw.readUInt16LE(0) >>> 4 !== 0) throw this.damaged("is of no known type");
    this.kind = kind;
    this.permissions = mode & 0o7777;
    this.layout = (raw.readUInt8(0) >>> 1) & 7;
    this.address = raw.readUInt32LE(16);
    this.size = extended ? Number(raw.readBigUInt64LE(8)) : raw.readUInt32LE(8);
    this.uid = extended ? raw.readUInt32LE(24) : raw.readUInt16LE(24);
    this.gid = extended ? raw.readUInt32LE(28) : raw.readUInt16LE(26);
    this.links = extended ? raw.readUInt32LE(44) : raw.readUInt16LE(6);
    const ms = extended
      ? Number(raw.readBigInt64LE(32)) * 1000 + Math.floor(raw.readUInt32LE(40) / 1e6)
      : volume.superblock.builtAt * 1000;
    this.modified = new Date(Math.max(-MAX_MS, Math.min(MAX_MS, ms)));
    this.xattrsAt = volume.superblock.inodesAt + id * SLOT + raw.length;
    this.tailAt = this.xattrsAt + (xattrWords && XATTR_HEADER + (xattrWords - 1) * 4);
    if (!Number.isSafeInteger(this.size)) throw this.damaged("holds impossible sizes");
  }

  static async bytesOf(volume: Volume, id: number): Promise<Buffer> {
    const offset = volume.superblock.inodesAt + id * SLOT;
    const compact = await volume.read(offset, SLOT);
    return compact.readUInt8(0) & 1 ? volume.read(offset, 2 * SLOT) : compact;
  }

  get allocated(): number {
    const { blockSize } = this.volume.superblock;
    return Math.ceil(this.size / blockSize) * blockSize;
  }

  get device(): number {
    return this.address;
  }

  get hasXattrs(): boolean {
    return this.tailAt > this.xattrsAt;
  }

  damaged(problem: string): Error {
    return imageDamaged(`inode ${this.id} ${problem}`);
  }
}
