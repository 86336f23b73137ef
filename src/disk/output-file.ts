import { writeSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { paced } from "../pacer.js";
import type { Disk, FileRef } from "./disk.js";
import { PRIVATE_FILE, whileSyncing } from "./durable.js";
import { subtract } from "./extents.js";
import { punchHole, reflink } from "./system.js";

/** A new sparse file, in a form that can cross threads. */
export interface Output {
  readonly fd: number;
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
  try {
    const sharedFd = await shareExtents(handle, disk);
    await handle.truncate(disk.size);
    return await whileSyncing(handle, () => fill({ fd: handle.fd, sharedFd }));
  } finally {
    await handle.close();
  }
}

export function writeFully(fd: number, bytes: Uint8Array, position: number): void {
  for (let done = 0; done < bytes.length;) done += writeSync(fd, bytes, done, bytes.length - done, position + done);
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
