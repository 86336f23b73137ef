import { endOf } from "../../disk/extents.js";
import { openContent } from "./content.js";
import type { Inode } from "./inode.js";
import { decodeName, isValidName } from "../names.js";
import type { DirectoryEntry } from "../node.js";

const HEADER_SIZE = 8;
/** A block of names ends with an empty entry that holds its checksum. */
const TAIL_SIZE = 12;

/** A directory's entries without `.` and `..`, in no order. */
export async function readDirectory(inode: Inode): Promise<DirectoryEntry[]> {
  const { pace, superblock, disk } = inode.volume;
  const { blockSize } = superblock;
  const inline = inode.has("inlineData");
  if (inode.size === 0 || inode.size > (inline ? blockSize : disk.size) || (!inline && inode.size % blockSize !== 0))
    throw inode.damaged("is a directory of an impossible size");

  const names = new Map<string, DirectoryEntry>();
  const content = await openContent(inode);
  const block = Buffer.allocUnsafe(inline ? inode.size : blockSize);
  if (inline) {
    await content.read(block, 0);
    // It starts with the parent's number.
    addEntries(inode, block.subarray(4), names);
    return [...names.values()];
  }

  if (content.stored[0]?.offset !== 0) throw inode.damaged("is a directory without a first block");
  for (const extent of content.stored) {
    for (let offset = extent.offset; offset < endOf(extent); offset += blockSize) {
      if (pace.due) await pace.rest();
      await content.read(block, offset);
      // The blocks of a hash index have no tail. They hold no names, and pass for one long empty entry.
      const index = offset === 0 || (entryLength(block, 0) === blockSize && block.readUInt32LE(0) === 0);
      if (!(index && inode.has("indexed"))) inode.verifyBlock(block, blockSize - TAIL_SIZE, blockSize - 4);
      addEntries(inode, block, names);
    }
  }
  return [...names.values()];
}

function addEntries(inode: Inode, block: Buffer, names: Map<string, DirectoryEntry>): void {
  for (let at = 0, length; at < block.length; at += length) {
    length = at + HEADER_SIZE <= block.length ? entryLength(block, at) : 0;
    if (length < HEADER_SIZE || length % 4 !== 0 || at + length > block.length) throw malformed(inode);
    const number = block.readUInt32LE(at);
    if (number === 0) continue;
    const nameEnd = at + HEADER_SIZE + block.readUInt8(at + 6);
    const name = decodeName(block, at + HEADER_SIZE, nameEnd);
    if (nameEnd > at + length || !isValidName(name) || names.has(name)) throw malformed(inode);
    if (name !== "." && name !== "..") names.set(name, { name, id: number });
  }
}

function entryLength(block: Buffer, at: number): number {
  const length = block.readUInt16LE(at + 4);
  // 64 KiB, the largest block, does not fit in the field.
  return length === 0xffff ? 0x10000 : length;
}

function malformed(inode: Inode): Error {
  return inode.damaged("has a malformed directory entry");
}
