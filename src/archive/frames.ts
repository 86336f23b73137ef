// Whole zstd frames that stand alone, so that any thread can make or decode one.
import { ZstdContext, ZstdError, type ZstdParameters } from "./libzstd.js";

/** No less than ZSTD_compressBound, so one step ends the frame. */
export function roomForFrame(bytes: number): number {
  return bytes + (bytes >>> 8) + 128;
}

export class FrameCompressor {
  readonly #context: ZstdContext;

  constructor(parameters: ZstdParameters, done: AbortSignal) {
    this.#context = new ZstdContext("compress", done);
    this.#context.set(parameters);
  }

  /** Gives the start of `into`, which needs `roomForFrame`. */
  compress(bytes: Uint8Array, into: Buffer = Buffer.allocUnsafe(roomForFrame(bytes.length))): Buffer {
    return into.subarray(0, this.#context.step(into, bytes, true).produced);
  }
}

export class FrameDecompressor {
  readonly #context: ZstdContext;

  constructor(done: AbortSignal) {
    this.#context = new ZstdContext("decompress", done);
  }

  /** Throws a ZstdError unless `frame` is one frame that fills `into` exactly. */
  decompress(frame: Uint8Array, into: Uint8Array): void {
    this.#context.reset();
    const { produced, consumed, finished } = this.#context.step(into, frame);
    if (!finished || produced !== into.length || consumed !== frame.length)
      throw new ZstdError("a frame is not of the recorded size");
  }
}
