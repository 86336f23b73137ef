// What any thread of the pool can do with a frame. `memory` is shared with the caller.
import { readSync } from "node:fs";
import { FrameCompressor, FrameDecompressor } from "../../archive/frames.js";
import { ZstdError } from "../../archive/libzstd.js";
import type { Piece } from "../../disk/disk.js";
import { BLOCK } from "../../disk/units.js";
import { writeFully } from "../../os/write.js";
import { type Batch, copyInto, type Placed } from "../../pipeline/batch.js";
import { type BatchJob, type BatchResult, BatchWorker } from "../../pipeline/batch-worker.js";
import type { Output } from "../../pipeline/write.js";
import { checkOf, FRAME_BLOCKS, type FrameSummary } from "./format.js";

/** Blocks of one source that go to a file. The `fileOffset` of each is its place in that source. */
export interface Delivery {
  readonly job: BatchJob & { readonly output: Output };
  /** Those that make whole leaves. */
  readonly batch: Batch;
  /** The others. None is longer than a frame. */
  readonly loose: readonly Piece[];
}

/** Wins back some of what frames lose by standing alone. */
const LARGER_TABLE = { hashLog: 18 };

/** One for each thread: every method is done with it before it first waits. */
let scratch: Buffer | undefined;

export class PackWorker {
  static readonly role = "pack";
  static readonly costs = { compress: 30 };
  readonly #compressors = new Map<number | null, FrameCompressor>();
  #decompressor: FrameDecompressor | undefined;

  constructor(
    _setup: null,
    private readonly done: AbortSignal,
  ) {}

  /** Replaces the blocks in `memory` with their frame. */
  compress(memory: Uint8Array, blocks: number, level: number | null): FrameSummary {
    const compressor =
      this.#compressors.get(level) ?? new FrameCompressor(level, this.done, level === null ? LARGER_TABLE : {});
    this.#compressors.set(level, compressor);
    const frame = compressor.compress(memory.subarray(0, blocks * BLOCK));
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
      blocks && deliver(delivery, false, ({ fileOffset, length }) => blocks.subarray(fileOffset, fileOffset + length))
    );
  }

  /** Delivers blocks of a file, which may end inside its last one. With `isRead`, the batch has its own already. */
  copy(fd: number, delivery: Delivery, isRead = false): Promise<BatchResult<Placed>> {
    return deliver(delivery, isRead, ({ fileOffset, length }) => {
      const bytes = scratchOf(FRAME_BLOCKS).subarray(0, length);
      let filled = 0;
      for (let read = 1; read > 0 && filled < length; filled += read)
        read = readSync(fd, bytes, filled, length - filled, fileOffset + filled);
      return bytes.fill(0, filled);
    });
  }

  #decode(memory: Uint8Array, { blocks, length, check }: FrameSummary): Buffer | null {
    const [frame, output] = [memory.subarray(0, length), scratchOf(blocks)];
    if (checkOf(frame) !== check) return null;
    try {
      (this.#decompressor ??= new FrameDecompressor(this.done)).decompress(frame, output);
      return output;
    } catch (error) {
      if (error instanceof ZstdError) return null;
      throw error;
    }
  }
}

function scratchOf(blocks: number): Buffer {
  return (scratch ??= Buffer.allocUnsafeSlow(FRAME_BLOCKS * BLOCK)).subarray(0, blocks * BLOCK);
}

function deliver(
  { job, batch, loose }: Delivery,
  isRead: boolean,
  read: (piece: Piece) => Buffer,
): Promise<BatchResult<Placed>> {
  for (const piece of loose) writeFully(job.output.fd, read(piece), piece.offset);
  for (const run of isRead ? [] : batch.runs) copyInto(batch.memory, read(run), run.at);
  return new BatchWorker(job).process(batch, true, false);
}
