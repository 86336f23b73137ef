import { decodeName, isValidName } from "../names.js";
import type { DirectoryEntry } from "../node.js";
import { openContent } from "./content.js";
import type { Inode } from "./inode.js";

const ENTRY = 12;

/** Each block holds its entries and then their names, with nothing between one name and the next. */
export async function readDirectory(inode: Inode): Promise<DirectoryEntry[]> {
  const { blockSize } = inode.volume.superblock;
  const malformed = (): Error => inode.damaged("has a malformed directory entry");
  const content = await openContent(inode);
  const entries = new Map<string, DirectoryEntry>();
  for (let offset = 0; offset < content.size; offset += blockSize) {
    const block = Buffer.allocUnsafe(Math.min(blockSize, content.size - offset));
    await content.read(block, offset);
    const namesAt = block.length < ENTRY ? 0 : block.readUInt16LE(8);
    if (namesAt === 0 || namesAt % ENTRY !== 0 || namesAt >= block.length) throw malformed();
    for (let at = 0; at < namesAt; at += ENTRY) {
      const start = block.readUInt16LE(at + 8);
      const end = at + ENTRY < namesAt ? block.readUInt16LE(at + ENTRY + 8) : endOfLastName(block, start);
      const name = decodeName(block, start, end);
      if (end > block.length || !isValidName(name) || entries.has(name)) throw malformed();
      // msb writes a second `.` for a layer's path such as `a/./b`. No guest can reach what is under it.
      if (name !== "." && name !== "..") entries.set(name, { name, id: Number(block.readBigUInt64LE(at)) });
    }
  }
  return [...entries.values()];
}

function endOfLastName(block: Buffer, start: number): number {
  const padding = block.indexOf(0, start);
  return padding === -1 ? block.length : padding;
}
