import { chmod, open } from "node:fs/promises";
import { paced } from "../pacer.js";
import { type Batch, isCoarse, type Placed } from "./batch.js";
import { DirectWriter } from "./direct.js";
import type { Disk, FileRef } from "../disk/disk.js";
import { PRIVATE_FILE, whileSyncing } from "../os/durable.js";
import { endOf, type Extent, subtract, totalLength, unite } from "../disk/extents.js";
import { handOver } from "../os/owner.js";
import { tooLarge } from "../os/refusals.js";
import { cloneToPath, FILLS_HOLES, punchHole, reflink } from "../os/system.js";
import { BLOCK } from "../disk/units.js";
import { isInPlace, type Output } from "./write.js";

/** A new sparse file, as its owner has it. */
export interface OutputFile {
  readonly output: Output;
  /** Does what `writeBatch` has left. `data` is the batch's blocks that are not all zeros. */
  readonly finishBatch: (batch: Batch, data: readonly Placed[]) => Promise<void>;
}

/** Makes a private file for `disk`, has `fill` write to it, and syncs it. */
export async function withOutput<Result>(
  path: string,
  disk: Disk,
  fill: (file: OutputFile) => Promise<Result>,
): Promise<Result> {
  const base = baseOf(disk);
  const cloned = base !== null && cloneToPath(path, base.fd);
  if (cloned) await chmod(path, PRIVATE_FILE);
  const handle = await open(path, cloned ? "r+" : "wx", PRIVATE_FILE);
  let direct: DirectWriter | null = null;
  let isOpen = true;
  try {
    handOver(path);
    const sharedFd = base && (cloned || reflink(handle.fd, base.fd)) ? base.fd : null;
    if (sharedFd === null) direct = await DirectWriter.for(handle, disk.pieces);
    await handle.truncate(disk.size).catch((error: unknown) => {
      throw tooLarge(error, `A disk of ${disk.size} bytes`, path);
    });
    // A batch may still be finishing after another has failed.
    const punch = (holes: readonly Extent[]): Promise<void> =>
      paced(holes, ({ offset, length }) => isOpen && punchHole(handle.fd, offset, length));
    if (sharedFd !== null) {
      const shared = disk.pieces.filter((piece) => isInPlace(piece, sharedFd));
      await punch(subtract([{ offset: 0, length: disk.size }], shared));
    }
    const zeros: Extent[] = FILLS_HOLES ? subtract([{ offset: 0, length: disk.size }], disk.pieces) : [];
    const finishBatch: OutputFile["finishBatch"] = async ({ memory, runs }, data) => {
      if (FILLS_HOLES) zeros.push(...subtract(runs, data));
      if (sharedFd !== null) await punch(subtract(runs, data));
      else if (direct && isCoarse(data)) await direct.write(memory, data);
    };
    const output = { fd: handle.fd, size: disk.size, sharedFd, directFd: direct?.fd ?? null };
    return await whileSyncing(
      handle,
      async () => {
        const result = await fill({ output, finishBatch });
        // These ranges read as zeros already, so a filesystem that has no holes may refuse.
        if (FILLS_HOLES) await punch(unite(zeros).flatMap(wholeBlocksIn)).catch(() => {});
        return result;
      },
      direct !== null,
    );
  } finally {
    isOpen = false;
    await Promise.all([direct?.close(), handle.close()]);
  }
}

/** Clearing part of a block is a write, which would fill the hole before it again. */
function wholeBlocksIn(extent: Extent): Extent[] {
  const offset = Math.ceil(extent.offset / BLOCK) * BLOCK;
  const length = Math.floor(endOf(extent) / BLOCK) * BLOCK - offset;
  return length > 0 ? [{ offset, length }] : [];
}

/** The raw file under `disk`, if there is one whose extents a copy could share: most of what it gives is in place. */
function baseOf({ pieces }: Disk): FileRef | null {
  const base: FileRef | null | undefined = pieces.find(
    (piece) => piece.file && piece.fileOffset === piece.offset,
  )?.file;
  if (!base) return null;
  const own = pieces.filter((piece) => piece.file === base);
  return 2 * totalLength(own.filter((piece) => isInPlace(piece, base.fd))) > totalLength(own) ? base : null;
}
