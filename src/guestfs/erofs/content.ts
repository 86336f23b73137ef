import { endOf } from "../../disk/extents.js";
import type { Content } from "../node.js";
import { RunContent, type StoredRun } from "../runs.js";
import type { Inode } from "./inode.js";
import { imageUnsupported } from "./volume.js";

const LAYOUT = { blocks: 0, blocksAndTail: 2, chunks: 4 };
const [CHUNK_BITS, CHUNKS_NAME_DEVICES] = [0x1f, 0x20];
const HOLE = 0xffffffff;
const CHUNKS_AT_ONCE = 8192;
const MAX_SYMLINK = 4096;

type AddRun = (offset: number, length: number, device: number, deviceOffset: number) => void;

export async function openContent(inode: Inode): Promise<Content> {
  const { volume, size, layout } = inode;
  const { blockSize } = volume.superblock;
  if (inode.kind === "symlink" && (size === 0 || size > MAX_SYMLINK)) throw inode.damaged("is a malformed symlink");
  const runs: Array<StoredRun & { length: number }> = [];
  const add: AddRun = (offset, length, device, diskOffset) => {
    if (length === 0) return;
    const [disk, last] = [volume.deviceWith(device, diskOffset, length), runs.at(-1)];
    if (last?.disk === disk && endOf(last) === offset && last.diskOffset + last.length === diskOffset)
      last.length += length;
    else runs.push({ offset, length, disk, diskOffset });
  };

  if (layout === LAYOUT.chunks) await addChunks(inode, add);
  else if (layout === LAYOUT.blocks) add(0, size, 0, inode.address * blockSize);
  else if (layout === LAYOUT.blocksAndTail) {
    const inBlocks = Math.max(0, inode.allocated - blockSize);
    add(0, inBlocks, 0, inode.address * blockSize);
    add(inBlocks, size - inBlocks, 0, inode.tailAt);
  } else throw imageUnsupported("compression");

  return new RunContent(size, runs);
}

/** This is how msb's merged tree points into the image layers. */
async function addChunks({ volume, size, address: form, tailAt }: Inode, add: AddRun): Promise<void> {
  if ((form & 0xffff) > (CHUNK_BITS | CHUNKS_NAME_DEVICES)) throw imageUnsupported("an unknown form of chunks");
  const { blockSize } = volume.superblock;
  const [chunkSize, width] = [blockSize * 2 ** (form & CHUNK_BITS), form & CHUNKS_NAME_DEVICES ? 8 : 4];
  const [count, start] = [Math.ceil(size / chunkSize), Math.ceil(tailAt / width) * width];
  for (let first = 0; first < count; first += CHUNKS_AT_ONCE) {
    const table = await volume.read(start + first * width, Math.min(CHUNKS_AT_ONCE, count - first) * width);
    for (let at = 0, offset = first * chunkSize; at < table.length; at += width, offset += chunkSize) {
      const [device, block] = [width === 8 ? table.readUInt16LE(at + 2) : 0, table.readUInt32LE(at + width - 4)];
      if (block !== HOLE) add(offset, Math.min(chunkSize, size - offset), device, block * blockSize);
    }
  }
}
