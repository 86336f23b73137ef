// Whole zstd frames that stand alone, so that any thread can make or decode one.
import { ZstdContext, ZstdError, type ZstdParameters } from "./libzstd.js";

export class FrameCompressor {
  readonly #context: ZstdContext;
  #output = Buffer.alloc(0);

  constructor(parameters: ZstdParameters, done: AbortSignal) {
    this.#context = new ZstdContext("compress", done);
    this.#context.set(parameters);
  }

  /** The result is good until the next call. */
  compress(bytes: Uint8Array): Buffer {
    // No less than ZSTD_compressBound, so one step ends the frame.
    const bound = bytes.length + (bytes.length >>> 8) + 128;
    if (this.#output.length < bound) this.#output = Buffer.allocUnsafeSlow(bound);
    return this.#output.subarray(0, this.#context.step(this.#output, bytes, true).produced);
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
