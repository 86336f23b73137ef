import { Actor, idlestOf, lanesFor } from "../../pool/threads.js";
import { type BatchOutcome, ExtractWorker, type SmallFile } from "./worker.js";

export const MAX_SMALL_FILE: number = 8 << 20;
const BATCH_BYTES = MAX_SMALL_FILE;
const BATCH_FILES = 192;
const BATCHES_PER_THREAD = 4;
/** Making a file takes about as long as passing this many bytes, which is how the pool sizes work. */
const BYTES_PER_FILE = 256 << 10;

/** Gathers small files into batches, which the pool's threads write while this one reads on. */
export class SmallFiles {
  readonly #workers: Array<Actor<ExtractWorker>> = [];
  readonly #writing = new Set<Promise<void>>();
  #files: SmallFile[] = [];
  #bytes = 0;
  #count = 0;
  #failure: { error: unknown } | undefined;

  constructor(
    private readonly unmasked: number,
    private readonly written: (files: readonly SmallFile[], outcome: BatchOutcome) => void,
    private readonly signal?: AbortSignal,
  ) {}

  /** Gives a promise only when there is something to wait for. */
  add(file: SmallFile): Promise<void> | undefined {
    this.#bytes += file.size;
    return this.#files.push(file) === BATCH_FILES || this.#bytes >= BATCH_BYTES ? this.#send() : undefined;
  }

  /** Resolves once every file is written. */
  async finish(): Promise<void> {
    // The last batch is not worth waiting for a thread.
    this.written(this.#files, new ExtractWorker({ unmasked: this.unmasked }).write(this.#files));
    await Promise.all(this.#writing);
    if (this.#failure) throw this.#failure.error;
  }

  /** Once this resolves, no thread makes another file. */
  async stop(): Promise<void> {
    await Promise.all(this.#workers.map((worker) => worker.stop()));
  }

  async #send(): Promise<void> {
    const files = this.#files;
    [this.#files, this.#bytes] = [[], 0];
    const lanes = lanesFor((this.#count += files.length) * BYTES_PER_FILE);
    while (this.#writing.size >= lanes.length * BATCHES_PER_THREAD) await Promise.race(this.#writing);
    if (this.#failure) throw this.#failure.error;

    for (const lane of lanes.filter((each) => !this.#workers.some((worker) => worker.lane === each)))
      this.#workers.push(Actor.start(lane, ExtractWorker, { unmasked: this.unmasked }, this.signal));
    const writing: Promise<void> = idlestOf(this.#workers)
      .call("write", files)
      .then((outcome) => this.written(files, outcome))
      .catch((error: unknown) => void (this.#failure ??= { error }))
      .finally(() => this.#writing.delete(writing));
    this.#writing.add(writing);
  }
}
