import { readSync } from "node:fs";
import { type Batch, bytesOf, copyInto } from "../pipeline/batch.js";
import type { Member } from "./tar/format.js";
import { type ByteSource, TarReader } from "./tar/reader.js";
import { type Decoder, zstdDecoder } from "./zstd.js";

export interface ReadJob {
  /** A regular file to read from its start. Without one, input comes through `feed`. */
  readonly fd: number | null;
  readonly zstd: boolean;
  readonly maxWindowLog: number;
}

const UNCOMPRESSED: Decoder = {
  step(output, input) {
    const count = Math.min(output.length, input.length);
    copyInto(output, input.subarray(0, count));
    return { produced: count, consumed: count };
  },
  checkComplete() {},
};

/** Decompresses an archive and walks its members. Data is decoded straight into its place in a batch. */
export class ReadWorker {
  static readonly role = "read";
  /** Decoding is serial and the slowest stage, so the hashes belong on another thread. */
  static readonly weight = 2;
  readonly #tar: TarReader;
  readonly #fed: Array<{ chunk: Uint8Array | null; taken: () => void }> = [];
  #wake: (() => void) | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    job: ReadJob,
    private readonly signal: AbortSignal,
  ) {
    const decoder = job.zstd ? zstdDecoder(job.maxWindowLog, signal) : UNCOMPRESSED;
    this.#tar = new TarReader(decoded(job.fd === null ? () => this.#nextFed() : chunksOfFile(job.fd), decoder, signal));
    signal.addEventListener("abort", () => {
      for (const { taken } of this.#fed.splice(0)) taken();
      this.#wake?.();
    });
  }

  /** Resolves once the decoder has come to this chunk. Null ends the input. */
  feed(chunk: Uint8Array | null): Promise<void> {
    return new Promise((taken) => {
      this.#fed.push({ chunk, taken });
      this.#wake?.();
    });
  }

  next(): Promise<Member | null> {
    return this.#inTurn(() => this.#tar.next());
  }

  read(count: number): Promise<Uint8Array> {
    const bytes = Buffer.alloc(count);
    return this.#inTurn(() => this.#tar.read(bytes).then(() => bytes));
  }

  fill({ memory, runs }: Batch): Promise<void> {
    return this.#inTurn(async () => {
      for (const run of runs) if (!run.file) await this.#tar.read(bytesOf(memory, run));
    });
  }

  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    return (this.#queue = this.#queue.then(work)) as Promise<Result>;
  }

  async #nextFed(): Promise<Uint8Array | null> {
    for (;;) {
      this.signal.throwIfAborted();
      const fed = this.#fed.shift();
      fed?.taken();
      if (fed) return fed.chunk;
      await new Promise<void>((wake) => (this.#wake = wake));
    }
  }
}

type NextChunk = () => Uint8Array | null | Promise<Uint8Array | null>;

function chunksOfFile(fd: number): NextChunk {
  const buffer = Buffer.allocUnsafeSlow(512 << 10);
  let position = 0;
  return () => {
    const count = readSync(fd, buffer, 0, buffer.length, position);
    position += count;
    return count > 0 ? buffer.subarray(0, count) : null;
  };
}

function decoded(nextChunk: NextChunk, decoder: Decoder, signal: AbortSignal): ByteSource {
  let input: Uint8Array | null = new Uint8Array(0);
  return {
    async read(target) {
      let filled = 0;
      while (input && filled < target.length) {
        signal.throwIfAborted();
        const { produced, consumed } = decoder.step(target.subarray(filled), input);
        filled += produced;
        input = input.subarray(consumed);
        if (filled === target.length || input.length > 0 || produced > 0) continue;
        input = await nextChunk();
        if (!input) decoder.checkComplete();
      }
      return filled;
    },
  };
}
