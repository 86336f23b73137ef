import { closeSync, constants, write, writeSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { promisify } from "node:util";
import { hasCode } from "../errors.js";
import { paced } from "../pacer.js";
import { bytesOf, DIRECT_MINIMUM, type Placed } from "./batch.js";
import { BLOCK, type Disk, type FileRef } from "./disk.js";
import { PRIVATE_FILE } from "./durable.js";
import { subtract, totalLength } from "./extents.js";
import { openDirect, punchHole, reflink } from "./system.js";

const BYTES_WORTH_DIRECT_WRITES = 8 << 20;
const writeAt = promisify(write);

/** A new sparse file, in a form that can cross threads. */
export interface Output {
  readonly fd: number;
  readonly directFd: number | null;
  /** The descriptor of the source whose extents it already shares. Pieces of that file need no writing. */
  readonly sharedFd: number | null;
}

/** Makes a private file for `disk`, has `fill` write to it, and syncs it. */
export async function withOutput<Result>(
  path: string,
  disk: Disk,
  fill: (output: Output) => Promise<Result>,
): Promise<Result> {
  const handle = await open(path, "wx", PRIVATE_FILE);
  const large = totalLength(disk.pieces) >= BYTES_WORTH_DIRECT_WRITES;
  const directFd = large ? openDirect(handle.fd, constants.O_WRONLY) : null;
  try {
    const sharedFd = await shareExtents(handle, disk);
    await handle.truncate(disk.size);
    const result = await fill({ fd: handle.fd, directFd, sharedFd });
    await handle.sync();
    return result;
  } finally {
    if (directFd !== null) closeSync(directFd);
    await handle.close();
  }
}

/** Long runs go straight to the device, which spares copying them into the page cache. */
export async function writeBlocks(output: Output, memory: Uint8Array, blocks: readonly Placed[]): Promise<void> {
  const outcomes = await Promise.allSettled(
    blocks.map(async (run) => {
      const bytes = bytesOf(memory, run);
      const direct = output.directFd !== null && run.length >= DIRECT_MINIMUM && run.length % BLOCK === 0;
      const written = direct ? await writeDirect(output.directFd, bytes, run.offset) : 0;
      writeFully(output.fd, bytes.subarray(written), run.offset + written);
    }),
  );
  // Only once every write has ended may the caller reuse the buffer and close the file.
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}

export function writeFully(fd: number, bytes: Uint8Array, position: number): void {
  for (let done = 0; done < bytes.length;) done += writeSync(fd, bytes, done, bytes.length - done, position + done);
}

async function writeDirect(fd: number, bytes: Buffer, position: number): Promise<number> {
  try {
    return (await writeAt(fd, bytes, 0, bytes.length, position)).bytesWritten;
  } catch (error) {
    // The filesystem wants a larger alignment.
    if (hasCode(error, "EINVAL")) return 0;
    throw error;
  }
}

/** Reflinks the raw file under `disk`, then punches out every part of it that `disk` does not show. */
async function shareExtents(handle: FileHandle, disk: Disk): Promise<number | null> {
  const base: FileRef | null | undefined = disk.pieces.find(
    (piece) => piece.file && piece.fileOffset === piece.offset,
  )?.file;
  const kept = disk.pieces.filter((piece) => piece.file === base);
  if (!base || kept.some((piece) => piece.fileOffset !== piece.offset) || !reflink(handle.fd, base.fd)) return null;
  await paced(subtract([{ offset: 0, length: disk.size }], kept), (gap) =>
    punchHole(handle.fd, gap.offset, gap.length),
  );
  return base.fd;
}
