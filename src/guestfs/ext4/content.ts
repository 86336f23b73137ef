import { clip } from "../../disk/extents.js";
import { BlockMap } from "./block-map.js";
import type { Inode } from "./inode.js";
import type { Content } from "../node.js";
import { INLINE_DATA, readXattrs } from "./xattrs.js";

/** The bytes of a file, a directory or a symlink. */
export async function openContent(inode: Inode): Promise<Content> {
  if (inode.kind === "symlink" && (inode.size === 0 || inode.size > inode.volume.superblock.blockSize))
    throw inode.damaged("is a malformed symlink");
  if (inode.hasBlocks) return (BlockMap.small(inode) ?? (await BlockMap.read(inode))).reader();
  const rest = inode.has("inlineData") ? (await readXattrs(inode)).get(INLINE_DATA) : undefined;
  const bytes = rest ? Buffer.concat([inode.map, rest]) : inode.map;
  return {
    size: inode.size,
    stored: clip([{ offset: 0, length: bytes.length }], { offset: 0, length: inode.size }),
    spans: () => null,
    read: async (target, offset) => void bytes.subarray(offset).copy(target.fill(0)),
  };
}
