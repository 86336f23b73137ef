import { type Batch, bytesOf } from "../disk/batch.js";
import { writeFully } from "../disk/output-file.js";
import { startWriteback } from "../disk/system.js";
import { type Member, paddingAfter, storedSizeOf, TAR_BLOCK } from "./tar-format.js";
import { encodeHeader } from "./tar-header.js";
import { type Compression, Encoder } from "./zstd.js";

const WRITEBACK_BYTES = 8 << 20;

export interface WriteJob {
  /** A regular file to write from its start. Without one, each call returns its output. */
  readonly fd: number | null;
  readonly compression: Compression | null;
}

/** Frames members as tar and compresses them. */
export class WriteWorker {
  static readonly role = "write";
  readonly #encoder: Encoder | null;
  readonly #unsent: Uint8Array[] = [];
  #written = 0;
  #flushed = 0;
  #padding = 0;

  constructor(
    private readonly job: WriteJob,
    signal: AbortSignal,
  ) {
    this.#encoder = job.compression && new Encoder(job.compression, (bytes) => this.#emit(bytes), signal);
  }

  begin(member: Member, content?: Uint8Array): Uint8Array[] {
    const front = [Buffer.alloc(this.#padding), encodeHeader(member)];
    this.#padding = paddingAfter(storedSizeOf(member));
    return this.#write(content ? [...front, content] : front);
  }

  append({ memory, runs }: Batch): Uint8Array[] {
    return this.#write(runs.map((run) => bytesOf(memory, run)));
  }

  end(): Uint8Array[] {
    const output = this.#write([Buffer.alloc(this.#padding + 2 * TAR_BLOCK)]);
    this.#encoder?.end();
    return [...output, ...this.#unsent];
  }

  size(): number {
    return this.#written;
  }

  #write(parts: readonly Uint8Array[]): Uint8Array[] {
    for (const part of parts) {
      if (this.#encoder) this.#encoder.write(part);
      else if (part.length > 0) this.#emit(part);
    }
    return this.#unsent.splice(0);
  }

  #emit(bytes: Uint8Array): void {
    const { fd } = this.job;
    if (fd === null) this.#unsent.push(new Uint8Array(bytes));
    else writeFully(fd, bytes, this.#written);
    this.#written += bytes.length;
    if (fd === null || this.#written - this.#flushed < WRITEBACK_BYTES) return;
    startWriteback(fd, this.#flushed, this.#written - this.#flushed);
    this.#flushed = this.#written;
  }
}
