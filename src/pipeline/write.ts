// The writing that any thread of the pool can do.
import type { Piece } from "../disk/disk.js";
import { type Batch, bytesOf, isCoarse, nonZeroBlocks, type Placed } from "./batch.js";
import { writeFully } from "../os/write.js";

/** A new sparse file, in a form that can cross threads. */
export interface Output {
  readonly fd: number;
  readonly size: number;
  /** The descriptor of the source whose extents it already shares. Pieces that are in place there need no writing. */
  readonly sharedFd: number | null;
  /** Its owner writes the coarse batches itself, past the page cache. */
  readonly directFd: number | null;
}

export function isInPlace({ file, fileOffset, offset }: Piece, fd: number | null): boolean {
  return file?.fd === fd && fileOffset === offset;
}

/** `data` is the batch's blocks that are not all zeros. */
export function writeBatch({ fd, size, sharedFd, directFd }: Output, batch: Batch, data: readonly Placed[]): void {
  if (directFd !== null && isCoarse(data)) return;
  const { memory, runs } = batch;
  const unshared = runs.filter((run) => !isInPlace(run, sharedFd));
  for (const run of unshared.length === runs.length ? data : nonZeroBlocks(memory, unshared, size))
    writeFully(fd, bytesOf(memory, run), run.offset);
}
