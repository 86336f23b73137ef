// What an EROFS file says of itself. msb names these files for their source, so no name vouches for their bytes.
import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import { type Batch, bytesOf } from "../pipeline/batch.js";
import type { Image } from "./cache.js";

/** The superblock's checksum covers the rest of its block, and blocks are at most this large. */
export const HEAD_BYTES: number = 64 << 10;
const SUPERBLOCK = 1024;
const MAGIC = 0xe0f5e1e2;
const FIELD = { checksum: 4, features: 8, blockBits: 12, blocks: 36 };
const HAS_CHECKSUM = 1;

export interface Outline {
  readonly size: number;
  /** Its first `HEAD_BYTES`, filled up with zeros. */
  readonly head: Buffer;
}

/** Why one of an image's files is not well-formed, or null if it is. */
export function formFault(image: Image, outline: Outline): string | null {
  // An image without layers has no tree for its one file to describe.
  return outline.size === 0 && image.objects.length === 1 ? null : erofsFault(outline);
}

export function erofsFault({ size, head }: Outline): string | null {
  if (size === 0) return "is empty";
  if (head.readUInt32LE(SUPERBLOCK) !== MAGIC) return "is not an EROFS filesystem";
  const block = 2 ** head.readUInt8(SUPERBLOCK + FIELD.blockBits);
  if (block < 512 || block > HEAD_BYTES) return "has a damaged superblock";
  const stated = block * head.readUInt32LE(SUPERBLOCK + FIELD.blocks);
  if (size !== stated) return `has ${size} bytes, not the ${stated} that it states`;
  if (!(head.readUInt32LE(SUPERBLOCK + FIELD.features) & HAS_CHECKSUM)) return null;
  const covered = Buffer.from(head.subarray(SUPERBLOCK, block > SUPERBLOCK ? block : SUPERBLOCK + block));
  covered.writeUInt32LE(0, FIELD.checksum);
  return crc32c(covered) === head.readUInt32LE(SUPERBLOCK + FIELD.checksum) ? null : "has a damaged superblock";
}

export function outlineOf(path: string): Outline {
  // Without O_NONBLOCK, opening a FIFO would wait for a writer.
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const [head, stats] = [Buffer.alloc(HEAD_BYTES), fstatSync(fd)];
    if (stats.isFile()) readSync(fd, head, 0, HEAD_BYTES, 0);
    return { size: stats.size, head };
  } finally {
    closeSync(fd);
  }
}

/** Fills `head` from the batches of a file that is only passing by. */
export function keepHead(head: Buffer, { memory, runs }: Batch): void {
  for (const run of runs)
    if (run.offset < head.length) head.set(bytesOf(memory, run).subarray(0, head.length - run.offset), run.offset);
}

/** As Linux computes it for EROFS: with no final inversion. */
function crc32c(bytes: Uint8Array): number {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  return crc >>> 0;
}
