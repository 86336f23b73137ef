// Transfers between batches and the device that bypass the page cache, and so cost almost no CPU time.
// Only a device that proves fast gets them: behind a slow one, the next operation needs the cache more.
import { randomInt } from "node:crypto";
import { constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import limit from "p-limit";
import { type Batch, BATCH_BYTES, bufferOf, HEADROOM, isCoarse, type Placed } from "./batch.js";
import { withBatchMemory } from "./batch-memory.js";
import { changedError, type Disk, type FileRef, type Piece } from "../disk/disk.js";
import { type Extent, totalLength } from "../disk/extents.js";
import { isCached } from "../os/system.js";
import { threading } from "../pool/threading.js";
import { BLOCK } from "../disk/units.js";
import { allEnded } from "../together.js";

/** A trial moves one batch. On a slow device that is wasted, so it may be only a quarter of the work. */
const BYTES_PER_TRIAL = 4 * BATCH_BYTES;
/** For one batch: a gigabyte a second. */
const FAST_ENOUGH_MS = 4;
const MOST_TRIALS = 4;
const CACHE_SAMPLES = 15;
const CHUNK_BYTES = BATCH_BYTES / 2;

/** A write can wait long for the device, so a caller with work of its own keeps some of libuv's threads. */
const inTurn = limit(threading.useCallingThread ? Infinity : 2);

/** Reads the batches of one file that is not in the page cache. */
export class DirectReader {
  private constructor(
    private readonly handle: FileHandle,
    private readonly file: FileRef,
  ) {}

  /** Null where the page cache does better. */
  static async for({ pieces }: Disk): Promise<DirectReader | null> {
    const long = longPieces(pieces.filter((piece) => piece.file));
    const file = long[0]?.file;
    if (!file || long.some((piece) => piece.file !== file)) return null;
    const somewhere = (): number => {
      const { fileOffset, length } = long[randomInt(long.length)] as Piece;
      return fileOffset + BLOCK * randomInt(Math.floor((length - BATCH_BYTES) / BLOCK) + 1);
    };
    const cached = Array.from({ length: CACHE_SAMPLES }, somewhere).filter((offset) => isCached(file.fd, offset));
    if (cached.length > CACHE_SAMPLES / 2) return null;
    const handle = await openIfFast(file.fd, constants.O_RDONLY, long, (direct, bytes) =>
      direct.read(bytes, 0, bytes.length, somewhere()),
    );
    return handle && new DirectReader(handle, file);
  }

  /** Reads the runs that lie in the file, and says whether it did. */
  async read({ memory, runs }: Batch): Promise<boolean> {
    const stored = runs.filter((run) => run.file);
    if (!isCoarse(stored) || stored.some((run) => run.file !== this.file || run.fileOffset % BLOCK)) return false;
    await allEnded(
      stored.map(async ({ at, length, fileOffset }) => {
        // The handles of Yarn's Plug'n'Play read only into a Buffer.
        const { bytesRead } = await this.handle.read(bufferOf(memory), at, length, fileOffset);
        if (bytesRead < length) throw changedError(this.file.path);
      }),
    );
    return true;
  }

  /** Runs `work` on the file's bytes, in chunks that all threads share. Each is good until the one after the next is asked for. */
  withChunks<Result>(size: number, work: (chunks: AsyncIterable<Uint8Array>) => Promise<Result>): Promise<Result> {
    return withBatchMemory((one) =>
      withBatchMemory((other) => work(this.#chunks(size, [one, other].flatMap(halvesOf))).finally(() => this.close())),
    );
  }

  /** All of the ring but the last chunk given is being read, since one read at a time would wait behind every write. */
  async *#chunks(size: number, ring: readonly Buffer[]): AsyncGenerator<Uint8Array> {
    const read = async (position: number): Promise<Buffer> => {
      const slot = ring[(position / CHUNK_BYTES) % ring.length] as Buffer;
      const { bytesRead } = await this.handle.read(slot, 0, CHUNK_BYTES, position);
      if (bytesRead < Math.min(CHUNK_BYTES, size - position)) throw changedError(this.file.path);
      return slot.subarray(0, bytesRead);
    };
    const ahead: Array<Promise<Buffer>> = [];
    for (let position = 0; position < size; position += CHUNK_BYTES) {
      const reading = read(position);
      // A failure is reported when its turn to be awaited comes.
      reading.catch(() => {});
      if (ahead.push(reading) === ring.length - 1) yield ahead.shift() as Promise<Buffer>;
    }
    yield* ahead;
  }

  /** Waits for the reads that are under way. */
  close(): Promise<void> {
    return this.handle.close();
  }
}

/** Writes batches to a new file. Syncing that file covers them too. */
export class DirectWriter {
  private constructor(private readonly handle: FileHandle) {}

  /** Null where the page cache does better. `file` must be empty, and is left so. */
  static async for(file: FileHandle, data: readonly Extent[]): Promise<DirectWriter | null> {
    const long = longPieces(data);
    if (long.length === 0) return null;
    const handle = await openIfFast(file.fd, constants.O_WRONLY, long, (direct, bytes) =>
      direct.write(bytes, 0, bytes.length, 0),
    );
    await file.truncate(0).catch(async (error: unknown) => {
      await handle?.close();
      throw error;
    });
    return handle && new DirectWriter(handle);
  }

  /** For a thread that writes whole, aligned blocks itself. */
  get fd(): number {
    return this.handle.fd;
  }

  async write(memory: Uint8Array, runs: readonly Placed[]): Promise<void> {
    await allEnded(
      runs.map(({ at, length, offset }) =>
        inTurn(async () => {
          for (let done = 0; done < length;)
            done += (await this.handle.write(memory, at + done, length - done, offset + done)).bytesWritten;
        }),
      ),
    );
  }

  /** Waits for the writes that are under way. */
  close(): Promise<void> {
    return this.handle.close();
  }
}

function halvesOf(memory: Uint8Array): Buffer[] {
  return [HEADROOM, HEADROOM + CHUNK_BYTES].map((at) => bufferOf(memory).subarray(at, at + CHUNK_BYTES));
}

function longPieces<Run extends Extent>(pieces: readonly Run[]): Run[] {
  const long = pieces.filter((piece) => piece.length >= BATCH_BYTES);
  return totalLength(long) >= BYTES_PER_TRIAL ? long : [];
}

/** A second descriptor for the same file. Any failure leaves the work to the page cache, which reports a real fault. */
async function openIfFast(
  fd: number,
  access: number,
  work: readonly Extent[],
  transfer: (direct: FileHandle, bytes: Buffer) => Promise<unknown>,
): Promise<FileHandle | null> {
  const direct = await open(`/proc/self/fd/${fd}`, access | constants.O_DIRECT).catch(() => null);
  if (!direct) return null;
  const trials = Math.min(MOST_TRIALS, Math.floor(totalLength(work) / BYTES_PER_TRIAL));
  const isFast = await withBatchMemory(async (memory) => {
    // Not another disk's bytes, and not zeros, which some devices skip.
    const bytes = bufferOf(memory).subarray(HEADROOM).fill(1);
    for (let trial = 0; trial < trials; trial++) {
      const started = performance.now();
      await transfer(direct, bytes);
      if (performance.now() - started < FAST_ENOUGH_MS) return true;
    }
    return false;
  }).catch(() => false);
  if (!isFast) await direct.close();
  return isFast ? direct : null;
}
