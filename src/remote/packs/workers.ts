import { copyInto } from "../../pipeline/batch.js";
import { Actor, idlestOf, lanesFor, THREADS } from "../../pool/threads.js";
import { MAX_FRAME_BYTES } from "./format.js";
import { PackWorker } from "./worker.js";

/** Enough to keep each thread busy while the caller prepares the next, and few enough for the bound on memory. */
export const FRAMES_IN_FLIGHT: number = Math.min(THREADS + 2, 5);

/** None is ever dropped: shared memory is freed only once every thread has collected its garbage. */
const spare: Uint8Array[] = [];

/** Room for one frame, compressed or not, that every thread can reach. */
export function borrowFrameMemory(): Uint8Array {
  return spare.pop() ?? new Uint8Array(new SharedArrayBuffer(MAX_FRAME_BYTES));
}

export function returnFrameMemory(memory: Uint8Array): void {
  spare.push(memory);
}

/** A pack worker on each thread. */
export class PackWorkers {
  readonly #actors: Array<Actor<PackWorker>>;

  /** `bytes` says how many threads the work deserves. */
  constructor(bytes: number, signal: AbortSignal | undefined) {
    this.#actors = lanesFor(bytes).map((lane) => Actor.start(lane, PackWorker, null, signal));
  }

  get idlest(): Actor<PackWorker> {
    return idlestOf(this.#actors);
  }

  /** Lends `work` a copy of a frame in shared memory. */
  withFrame<Result>(frame: Uint8Array, work: (memory: Uint8Array) => Promise<Result>): Promise<Result> {
    const memory = borrowFrameMemory();
    copyInto(memory, frame);
    return work(memory).finally(() => returnFrameMemory(memory));
  }

  async flush(): Promise<void> {
    await Promise.all(this.#actors.map((actor) => actor.call("flush")));
  }

  /** Once this resolves, none touches a file or a buffer again. */
  async stop(): Promise<void> {
    await Promise.all(this.#actors.map((actor) => actor.stop()));
  }
}
