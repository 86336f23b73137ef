// What any thread of the pool can do with a frame. `memory` is shared with the caller.
import { readSync } from "node:fs";
import { FrameCompressor, FrameDecompressor } from "../../archive/frames.js";
import { ZstdError } from "../../archive/libzstd.js";
import { BLOCK } from "../../disk/units.js";
import { addressOf } from "../../os/system.js";
import { writeFully } from "../../os/write.js";
import { checkOf, FRAME_BLOCKS, type FrameSummary } from "./format.js";

export interface OpenFile {
  readonly fd: number;
  readonly size: number;
  /** The same file past the page cache, where the device is fast. */
  readonly directFd?: number | null;
}

/** Triples of a first block in the source, a count, and a first block in the target. */
export type Moves = Uint32Array;

/** Wins back some of what frames lose by standing alone. */
const LARGER_TABLE = { hashLog: 18 };

/** A shorter one would spend more time waiting for the device than the page cache takes. */
const SHORTEST_DIRECT_WRITE = 256 << 10;

/** One for each thread, aligned for the device: every method is done with it before it returns. */
let scratch: Buffer | undefined;

export class PackWorker {
  static readonly role = "pack";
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
    memory.set(frame);
    return { blocks, length: frame.length, check: checkOf(frame) };
  }

  /** Replaces the frame in `memory` with its blocks. False if it is not sound. */
  decode(memory: Uint8Array, frame: FrameSummary): boolean {
    const blocks = this.#decode(memory, frame);
    if (blocks) memory.set(blocks);
    return blocks !== null;
  }

  /** Writes blocks of the frame in `memory` to a file. False if it is not sound. */
  scatter(memory: Uint8Array, frame: FrameSummary, moves: Moves, target: OpenFile): boolean {
    const blocks = this.#decode(memory, frame);
    if (!blocks) return false;
    for (let at = 0; at < moves.length; at += 3) {
      const [from, count, to] = [moves[at], moves[at + 1], moves[at + 2]] as [number, number, number];
      write(target, blocks.subarray(from * BLOCK, (from + count) * BLOCK), to);
    }
    return true;
  }

  /** No move is longer than a frame. */
  copy(sourceFd: number, moves: Moves, target: OpenFile): void {
    for (let at = 0; at < moves.length; at += 3) {
      const [from, count, to] = [moves[at], moves[at + 1], moves[at + 2]] as [number, number, number];
      const bytes = scratchOf(count);
      let filled = 0;
      for (let read = 1; read > 0 && filled < bytes.length; filled += read)
        read = readSync(sourceFd, bytes, filled, bytes.length - filled, from * BLOCK + filled);
      write(target, bytes.fill(0, filled), to);
    }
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
  if (!scratch) {
    const whole = Buffer.allocUnsafeSlow((FRAME_BLOCKS + 1) * BLOCK);
    scratch = whole.subarray(BLOCK - (addressOf(whole) % BLOCK)).subarray(0, FRAME_BLOCKS * BLOCK);
  }
  return scratch.subarray(0, blocks * BLOCK);
}

/** A file may end inside its last block. */
function write({ fd, size, directFd }: OpenFile, bytes: Buffer, block: number): void {
  const kept = bytes.subarray(0, size - block * BLOCK);
  const isLong = kept.length >= SHORTEST_DIRECT_WRITE && kept.length % BLOCK === 0;
  writeFully(isLong ? (directFd ?? fd) : fd, kept, block * BLOCK);
}
