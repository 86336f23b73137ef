// What an EROFS file says of itself. msb names these files for their source, so no name vouches for their bytes.
import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import { erofsFault, HEAD_BYTES, type Outline } from "../guestfs/erofs/superblock.js";
import { type Batch, bytesOf } from "../pipeline/batch.js";
import type { Image } from "./cache.js";

export { erofsFault, HEAD_BYTES, type Outline };

/** Why one of an image's files is not well-formed, or null if it is. */
export function formFault(image: Image, outline: Outline): string | null {
  // An image without layers has no tree for its one file to describe.
  return outline.size === 0 && image.objects.length === 1 ? null : erofsFault(outline);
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
