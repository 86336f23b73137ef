// What any thread of the pool can do with a frame. `memory` is shared with the caller.
import { closeSync, constants, openSync, readSync } from "node:fs";
import { FrameCompressor, FrameDecompressor, roomForFrame } from "../../archive/frames.js";
import { LAZY, ZstdError } from "../../archive/libzstd.js";
import { TUNED } from "../../archive/zstd.js";
import type { Piece } from "../../disk/disk.js";
import { BLOCK } from "../../disk/units.js";
import { type Batch, copyInto, type Placed } from "../../pipeline/batch.js";
import { type BatchJob, type BatchResult, BatchWorker } from "../../pipeline/batch-worker.js";
import type { Output } from "../../pipeline/write.js";
import { checkOf, type Frame, type FrameSummary, MAX_FRAME_BYTES } from "./format.js";
import { SmallWrites } from "./small-writes.js";

/** Blocks of one source that go to a file. The `fileOffset` of each is its place in that source. */
export interface Delivery {
  readonly job: BatchJob & { readonly output: Output };
  /** Those that make whole leaves. */
  readonly batch: Batch;
  /** The others. None is longer than a frame. */
  readonly loose: readonly Piece[];
}

const SEARCHES = {
  quick: TUNED,
  /** Where data compresses well, the hashes of its blocks weigh more. This wins that back, and is hardly slower there. */
  double: { compressionLevel: 3, windowLog: 22, hashLog: 16 },
  /** For when there is little to compress. Within 1% of level 9's size, in little more than half of its time. */
  thorough: { compressionLevel: 9, strategy: LAZY, hashLog: 19, searchLog: 3, minMatch: 4 },
};

const COMPRESSES_WELL = 5;
const SCRATCH_BYTES = roomForFrame(MAX_FRAME_BYTES);

export type Effort = "quick" | "thorough";

/** One for each thread: every method is done with it before it first waits. */
let scratch: Buffer | undefined;
/** The frame whose blocks it holds. */
let decoded: string | null = null;

export class PackWorker {
  static readonly role = "pack";
  static readonly costs = { compress: 30 };
  readonly #compressors = new Map<keyof typeof SEARCHES, FrameCompressor>();
  #lastRatio = COMPRESSES_WELL;
  readonly #smallWrites = new SmallWrites();
  #decompressor: FrameDecompressor | undefined;

  constructor(
    _setup: null,
    private readonly done: AbortSignal,
  ) {}

  /** Replaces the blocks in `memory` with their frame. */
  compress(memory: Uint8Array, blocks: number, effort: Effort): FrameSummary {
    const search = effort === "quick" && this.#lastRatio >= COMPRESSES_WELL ? "double" : effort;
    const compressor = this.#compressors.get(search) ?? new FrameCompressor(SEARCHES[search], this.done);
    this.#compressors.set(search, compressor);
    const frame = compressor.compress(memory.subarray(0, blocks * BLOCK), scratchOf(SCRATCH_BYTES));
    this.#lastRatio = (blocks * BLOCK) / frame.length;
    copyInto(memory, frame);
    return { blocks, length: frame.length, check: checkOf(frame) };
  }

  /** Replaces the frame in `memory` with its blocks. False if it is not sound. */
  decode(memory: Uint8Array, frame: FrameSummary): boolean {
    const blocks = this.#decode(memory, frame);
    if (blocks) copyInto(memory, blocks);
    return blocks !== null;
  }

  /** Delivers blocks of the frame in `memory`. Null if it is not sound. */
  scatter(memory: Uint8Array, frame: FrameSummary, delivery: Delivery): Promise<BatchResult<Placed>> | null {
    const blocks = this.#decode(memory, frame);
    return (
      blocks &&
      this.#deliver(delivery, false, ({ fileOffset, length }) => blocks.subarray(fileOffset, fileOffset + length))
    );
  }

  /** Delivers blocks of a file, which may end inside its last one. With `isRead`, the batch has its own already. */
  copy(fd: number, delivery: Delivery, isRead = false): Promise<BatchResult<Placed>> {
    return this.#deliver(delivery, isRead, ({ fileOffset, length }) => readPadded(fd, fileOffset, length));
  }

  /** Completes the deliveries so far. */
  flush(): void {
    this.#smallWrites.flush();
  }

  /** Whether these frames of the pack at `path` pass their checks. */
  areSound(path: string, frames: readonly Frame[]): boolean {
    // Opening a pipe would wait for ever.
    const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      return frames.every(({ offset, length, check }) => checkOf(readPadded(fd, offset, length)) === check);
    } finally {
      closeSync(fd);
    }
  }

  #deliver(
    { job, batch, loose }: Delivery,
    isRead: boolean,
    read: (piece: Piece) => Buffer,
  ): Promise<BatchResult<Placed>> {
    for (const piece of loose) this.#smallWrites.add(job.output, read(piece), piece.offset);
    for (const run of isRead ? [] : batch.runs) copyInto(batch.memory, read(run), run.at);
    return new BatchWorker(job).process(batch, true, false);
  }

  #decode(memory: Uint8Array, { blocks, length, check }: FrameSummary): Buffer | null {
    const [frame, name] = [memory.subarray(0, length), `${check} ${blocks}`];
    if (checkOf(frame) !== check) return null;
    const isThere = decoded === name;
    const output = scratchOf(blocks * BLOCK);
    try {
      if (!isThere) (this.#decompressor ??= new FrameDecompressor(this.done)).decompress(frame, output);
      decoded = name;
      return output;
    } catch (error) {
      if (error instanceof ZstdError) return null;
      throw error;
    }
  }
}

function scratchOf(length: number): Buffer {
  decoded = null;
  return (scratch ??= Buffer.allocUnsafeSlow(SCRATCH_BYTES)).subarray(0, length);
}

/** Into the scratch buffer, with zeros for what lies past the file's end. */
function readPadded(fd: number, offset: number, length: number): Buffer {
  const bytes = scratchOf(length);
  let filled = 0;
  for (let read = 1; read > 0 && filled < length; filled += read)
    read = readSync(fd, bytes, filled, length - filled, offset + filled);
  return bytes.fill(0, filled);
}
