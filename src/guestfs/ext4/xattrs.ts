import { crcAround, crcWord } from "./checksum.js";
import type { Inode } from "./inode.js";

const MAGIC = 0xea020000;
const BLOCK_HEADER_SIZE = 32;
const ENTRY_SIZE = 16;
/** An entry stores the index of its name's start. */
const PREFIXES = [
  "",
  "user.",
  "system.posix_acl_access",
  "system.posix_acl_default",
  "trusted.",
  "lustre.",
  "security.",
  "system.",
];

/** Where a file that is stored in its inode keeps what does not fit in `Inode.map`. */
export const INLINE_DATA = "system.data";

/** An inode's extended attributes, by full name. */
export async function readXattrs(inode: Inode): Promise<Map<string, Buffer>> {
  const xattrs = new Map<string, Buffer>();
  const { volume, spare, xattrBlock } = inode;
  if (spare.length >= 8 && spare.readUInt32LE(0) === MAGIC) addEntries(inode, spare.subarray(4), 0, xattrs);
  if (xattrBlock === 0) return xattrs;

  const block = await volume.read(volume.blocks(xattrBlock));
  const { checksumSeed } = volume.superblock;
  // Inodes can share the block, so its checksum starts from its own number.
  const seed = [xattrBlock % 2 ** 32, Math.floor(xattrBlock / 2 ** 32)].reduce(crcWord, checksumSeed ?? 0);
  const matches = checksumSeed === null || crcAround(seed, block, 0x10) === block.readUInt32LE(0x10);
  if (block.readUInt32LE(0) !== MAGIC || !matches) throw inode.damaged("has a damaged block of attributes");
  addEntries(inode, block, BLOCK_HEADER_SIZE, xattrs);
  return xattrs;
}

function addEntries(inode: Inode, area: Buffer, first: number, xattrs: Map<string, Buffer>): void {
  for (let at = first; at + ENTRY_SIZE <= area.length && area.readUInt32LE(at) !== 0;) {
    const nameEnd = at + ENTRY_SIZE + area.readUInt8(at);
    const [valueStart, valueSize] = [area.readUInt16LE(at + 2), area.readUInt32LE(at + 8)];
    if (nameEnd > area.length || (valueSize > 0 && valueStart + valueSize > area.length))
      throw inode.damaged("has a malformed attribute");
    const index = area.readUInt8(at + 1);
    const name = (PREFIXES[index] ?? `${index}.`) + area.toString("latin1", at + ENTRY_SIZE, nameEnd);
    const value = area.subarray(valueStart, valueStart + valueSize);
    xattrs.set(name, name.startsWith("system.posix_acl_") ? expandAcl(inode, value) : value);
    at = (nameEnd + 3) & ~3;
  }
}

/** ext4 stores an ACL without the ids that its entries do not need. This gives the form that `getxattr` does. */
function expandAcl(inode: Inode, stored: Buffer): Buffer {
  const [NAMED_USER, NAMED_GROUP, VERSION] = [2, 8, 2];
  const parts = [Buffer.of(VERSION, 0, 0, 0)];
  for (let at = 4, length; at < stored.length; at += length) {
    length = stored[at] === NAMED_USER || stored[at] === NAMED_GROUP ? 8 : 4;
    if (at + length > stored.length) throw inode.damaged("has a malformed attribute");
    const entry = Buffer.alloc(8, 0xff);
    stored.copy(entry, 0, at, at + length);
    parts.push(entry);
  }
  return Buffer.concat(parts);
}
