import type { Inode } from "./inode.js";

const [HEADER, ENTRY] = [12, 4];
/** An entry stores the index of its name's start. Linux shows no attribute with another index. */
const PREFIXES: Readonly<Record<number, string>> = {
  1: "user.",
  2: "system.posix_acl_access",
  3: "system.posix_acl_default",
  4: "trusted.",
  6: "security.",
};

/** A header, the numbers of the attributes that it shares with other inodes, and then its own. */
export async function readXattrs(inode: Inode): Promise<Map<string, Buffer>> {
  const xattrs = new Map<string, Buffer>();
  if (!inode.hasXattrs) return xattrs;
  const { volume, xattrsAt, tailAt } = inode;
  const malformed = (): Error => inode.damaged("has a malformed attribute");
  const lengthOf = (entry: Buffer): number => ENTRY + entry.readUInt8(0) + entry.readUInt16LE(2);
  const add = (entry: Buffer): void => {
    if (entry.length < ENTRY || lengthOf(entry) > entry.length) throw malformed();
    const [prefix, nameEnd] = [PREFIXES[entry.readUInt8(1)], ENTRY + entry.readUInt8(0)];
    if (prefix) xattrs.set(prefix + entry.toString("latin1", ENTRY, nameEnd), entry.subarray(nameEnd, lengthOf(entry)));
  };

  const area = await volume.read(xattrsAt, tailAt - xattrsAt);
  const ownAt = HEADER + area.readUInt8(4) * 4;
  if (ownAt > area.length) throw malformed();
  for (let at = HEADER; at < ownAt; at += 4) {
    const offset = volume.superblock.xattrsAt + area.readUInt32LE(at) * 4;
    add(await volume.read(offset, lengthOf(await volume.read(offset, ENTRY))));
  }
  for (let rest = area.subarray(ownAt); rest.length > 0; rest = rest.subarray((lengthOf(rest) + 3) & ~3)) add(rest);
  return xattrs;
}
