import { type Batch, bytesOf, copyInto } from "../pipeline/batch.js";
import { writeFully } from "../os/write.js";
import { type Member, paddingAfter, storedSizeOf, TAR_BLOCK } from "./tar/format.js";
import { encodeHeader } from "./tar/header.js";
import { type Compression, Encoder } from "./zstd.js";

const SLAB_BYTES = 256 << 10;

export interface WriteJob {
  /** A regular file to write from its start. Without one, each call lends its output until `recycle`. */
  readonly fd: number | null;
  /** The same file past the page cache, and aligned memory in which output gathers for it. */
  readonly direct?: { readonly fd: number; readonly memory: Uint8Array };
  readonly compression: Compression | null;
}

/** Frames members as tar and compresses them. */
export class WriteWorker {
  static readonly role = "write";
  readonly #encoder: Encoder | null;
  readonly #unsent: Uint8Array[] = [];
  /** Output goes through a few shared slabs. New buffers would pile up, on two threads, until a garbage collection. */
  readonly #lent: Uint8Array[] = [];
  readonly #spare: Uint8Array[] = [];
  #written = 0;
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
    const { fd, direct } = this.job;
    const rest = direct?.memory.subarray(0, this.#written % direct.memory.length);
    if (rest) writeFully(fd as number, rest, this.#written - rest.length);
    return [...output, ...this.#unsent];
  }

  /** Takes back the oldest chunks of output. */
  recycle(count: number): void {
    this.#spare.push(...this.#lent.splice(0, count));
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

  #lend(bytes: Uint8Array): void {
    for (let at = 0; at < bytes.length; at += SLAB_BYTES) {
      const slab = this.#spare.pop() ?? new Uint8Array(new SharedArrayBuffer(SLAB_BYTES));
      const part = bytes.subarray(at, at + SLAB_BYTES);
      copyInto(slab, part);
      this.#lent.push(slab);
      this.#unsent.push(slab.subarray(0, part.length));
    }
  }

  #gather(bytes: Uint8Array, { fd, memory }: NonNullable<WriteJob["direct"]>): void {
    for (let done = 0; done < bytes.length;) {
      const at = (this.#written + done) % memory.length;
      const part = bytes.subarray(done, done + memory.length - at);
      copyInto(memory, part, at);
      done += part.length;
      if (at + part.length === memory.length) writeFully(fd, memory, this.#written + done - memory.length);
    }
  }

  #emit(bytes: Uint8Array): void {
    const { fd, direct } = this.job;
    if (fd === null) this.#lend(bytes);
    else if (direct) this.#gather(bytes, direct);
    else writeFully(fd, bytes, this.#written);
    this.#written += bytes.length;
  }
}
