import { createHash, type Hash } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { type Batch, bytesOf } from "./batch.js";
import { endOf } from "../disk/extents.js";
import type { ShaAlgorithm } from "../disk/units.js";

const ZEROS_AT_A_TIME = 4 << 20;

export interface ShaJob {
  readonly algorithm: ShaAlgorithm;
  readonly size: number;
}

/** Hashes a file from batches given in order. Both algorithms hash holes as zeros, so they cost the file's whole size. */
export class ShaWorker {
  static readonly role = "sha";
  readonly #hash: Hash = createHash("sha256");
  #zeros: Buffer | undefined;
  #position = 0;
  #queue: Promise<void> = Promise.resolve();

  constructor(
    job: ShaJob,
    private readonly signal: AbortSignal,
  ) {
    if (job.algorithm === "sha256") return;
    this.#hash.update(`${job.algorithm}\0`).update(BigUint64Array.of(BigInt(job.size)));
  }

  /** Hashes on up to `end`, or to the end of a run that lies across it. What `batch` has no run for is a hole. */
  hashUpTo(end: number, batch: Batch | null): Promise<void> {
    return (this.#queue = this.#queue.then(async () => {
      if (batch) await this.#runsBefore(end, batch);
      await this.#zerosUpTo(end);
    }));
  }

  digest(): string {
    return `sha256:${this.#hash.digest("hex")}`;
  }

  async #runsBefore(end: number, { memory, runs }: Batch): Promise<void> {
    for (const run of runs.filter(({ offset }) => offset >= this.#position && offset < end)) {
      await this.#zerosUpTo(run.offset);
      this.#hash.update(bytesOf(memory, run));
      this.#position = endOf(run);
    }
  }

  async #zerosUpTo(end: number): Promise<void> {
    while (this.#position < end) {
      const count = Math.min(ZEROS_AT_A_TIME, end - this.#position);
      this.#hash.update((this.#zeros ??= Buffer.alloc(ZEROS_AT_A_TIME)).subarray(0, count));
      this.#position += count;
      if (count === ZEROS_AT_A_TIME) await setImmediate(undefined, { signal: this.signal });
    }
  }
}
