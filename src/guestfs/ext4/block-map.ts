import { clip, endOf, type Extent } from "../../disk/extents.js";
import type { Content } from "../node.js";
import { RunContent } from "../runs.js";
import { type Inode, MAP, viewOf } from "./inode.js";

/** A run of a file's bytes, and where it lies on the disk. */
export interface Run extends Extent {
  readonly diskOffset: number;
  /** False for space that was set aside and reads as zeros. */
  readonly written: boolean;
}

/** Takes `count` blocks from `block` on the disk, which lie `position` blocks into the file. */
export type ExtentVisitor = (position: number, block: number, count: number, written: boolean) => void;

const EXTENT_MAGIC = 0xf30a;
/** The size of an extent node's header, and of each of its entries. */
const ENTRY = 12;
const MAX_DEPTH = 5;
/** An extent's length has this added while it is unwritten. */
const MAX_EXTENT_BLOCKS = 32768;
const DIRECT_POINTERS = 12;

/** Where an inode's data lies. */
export class BlockMap {
  readonly runs: Run[] = [];
  readonly #nodes: Extent[] = [];
  #visited: Set<number> | undefined;

  #end = 0;

  private constructor(
    private readonly inode: Inode,
    private readonly visitor?: ExtentVisitor,
  ) {}

  static read(inode: Inode): Promise<BlockMap> {
    return new BlockMap(inode).#walk();
  }

  /** Null if the map does not fit in the inode. Most do, and then nothing is waited for. */
  static small(inode: Inode): BlockMap | null {
    const map = new BlockMap(inode);
    return visitSmallMap(inode, map.#add) ? map : null;
  }

  /** Shows each extent to `visitor`, and keeps none. Gives the blocks that hold the map itself. */
  static async visit(inode: Inode, visitor: ExtentVisitor): Promise<Extent[]> {
    return (await new BlockMap(inode, visitor).#walk()).#nodes;
  }

  /** The file's bytes, with holes read as zeros. */
  reader(): Content {
    const { disk } = this.inode.volume;
    const written = this.runs.filter((run) => run.written);
    return new RunContent(
      this.inode.size,
      written.map(({ offset, length, diskOffset }) => ({ offset, length, disk, diskOffset })),
    );
  }

  /** The parts of the disk that hold `range` of the file, in the file's order. */
  locate(range: Extent): Extent[] {
    return this.runs.flatMap((run) =>
      clip([run], range).map(({ offset, length }) => ({ offset: run.diskOffset + offset - run.offset, length })),
    );
  }

  async #walk(): Promise<this> {
    const { inode } = this;
    if (visitSmallMap(inode, this.#add)) return this;
    if (inode.has("extents")) await this.#addExtentNode(inode.map, Math.min(inode.map.readUInt16LE(6), MAX_DEPTH));
    else await this.#addPointerTrees(inode.map);
    return this;
  }

  async #addExtentNode(node: Buffer, depth: number): Promise<void> {
    const count = countEntries(this.inode, viewOf(node), 0, node.length, depth);
    if (depth === 0) return visitLeaf(viewOf(node), 0, count, this.#add);
    for (let at = ENTRY; at <= count * ENTRY; at += ENTRY) {
      const child = await this.#readNode(node.readUIntLE(at + 4, 6));
      const tail = (child.readUInt16LE(4) + 1) * ENTRY;
      this.inode.verifyBlock(child, tail, tail);
      await this.#addExtentNode(child, depth - 1);
    }
  }

  /** The older map: twelve pointers to data, then one each to a tree of one, two and three levels. */
  async #addPointerTrees(map: Buffer): Promise<void> {
    let position = 0;
    for (let index = 0; index * 4 < map.length; index++) {
      const depth = Math.max(0, index - DIRECT_POINTERS + 1);
      position = await this.#addPointers(map.subarray(index * 4, index * 4 + 4), depth, position);
    }
  }

  /** Gives the position in the file, in blocks, that follows what the pointers cover. */
  async #addPointers(pointers: Buffer, depth: number, start: number): Promise<number> {
    const span = (this.inode.volume.superblock.blockSize / 4) ** depth;
    let position = start;
    for (let at = 0; at < pointers.length; at += 4, position += span) {
      const block = pointers.readUInt32LE(at);
      if (block === 0) continue;
      if (depth === 0) this.#add(position, block, 1, true);
      else await this.#addPointers(await this.#readNode(block), depth - 1, position);
    }
    return position;
  }

  #readNode(block: number): Promise<Buffer> {
    this.#visited ??= new Set();
    if (this.#visited.has(block)) throw this.inode.damaged("has a block map that loops");
    this.#visited.add(block);
    const node = this.inode.volume.blocks(block);
    this.#nodes.push(node);
    return this.inode.volume.read(node);
  }

  readonly #add: ExtentVisitor = (position, block, count, written) => {
    const { volume } = this.inode;
    const { offset: diskOffset, length } = volume.blocks(block, count);
    const offset = position * volume.superblock.blockSize;
    if (block === 0 || count === 0 || offset < this.#end) throw this.inode.damaged("has a malformed extent");
    this.#end = offset + length;
    if (this.visitor) return this.visitor(position, block, count, written);
    const last = this.runs.at(-1);
    if (last?.written === written && offset === endOf(last) && diskOffset === last.diskOffset + last.length)
      this.runs[this.runs.length - 1] = { ...last, length: last.length + length };
    else this.runs.push({ offset, length, diskOffset, written });
  };
}

/**
 * Most files have a few extents, which fit in the inode. Visits those without reading or allocating, or else gives
 * false: then it takes a `BlockMap`.
 */
export function visitSmallMap(inode: Inode, visit: ExtentVisitor): boolean {
  if (!inode.hasBlocks) return true;
  const root = inode.start + MAP.start;
  if (!inode.has("extents") || inode.table.getUint16(root + 6, true) > 0) return false;
  visitLeaf(inode.table, root, countEntries(inode, inode.table, root, MAP.end - MAP.start, 0), visit);
  return true;
}

function countEntries(inode: Inode, bytes: DataView, start: number, room: number, depth: number): number {
  const count = bytes.getUint16(start + 2, true);
  const sound = bytes.getUint16(start, true) === EXTENT_MAGIC && bytes.getUint16(start + 6, true) === depth;
  if (!sound || (count + 1) * ENTRY > room) throw inode.damaged("has a malformed extent tree");
  return count;
}

function visitLeaf(bytes: DataView, start: number, count: number, visit: ExtentVisitor): void {
  for (let at = start + ENTRY; at <= start + count * ENTRY; at += ENTRY) {
    const length = bytes.getUint16(at + 4, true);
    const written = length <= MAX_EXTENT_BLOCKS;
    const block = bytes.getUint32(at + 8, true) + bytes.getUint16(at + 6, true) * 2 ** 32;
    visit(bytes.getUint32(at, true), block, written ? length : length - MAX_EXTENT_BLOCKS, written);
  }
}
