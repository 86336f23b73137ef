import { LimitExceededError } from "../errors.js";
import { damagedArchive, truncatedArchive } from "./damage.js";
import { type Step, ZstdContext, ZstdError, type ZstdParameters } from "./libzstd.js";

/** The largest window that msb reads. */
export const DEFAULT_WINDOW_LOG = 27;

const FRAME_MAGIC = 0xfd2fb528;
const [SKIPPABLE_MAGIC, SKIPPABLE_MASK] = [0x184d2a50, 0xfffffff0];
const NOTHING = new Uint8Array(0);

/** Level 1's search over a larger window and table: close to level 3 in size, at three quarters of the time. */
export const TUNED: ZstdParameters = { compressionLevel: 1, windowLog: 23, hashLog: 17, minMatch: 6 };
/** A job sees only 1 MiB of what came before it, so smaller ones would make some archives 2% larger than msb's. */
const TUNED_JOBS = { jobSize: 8 << 20, overlapLog: 6 };
/** Other levels have larger tables, and these leave room for them within the memory bound. */
const SMALL_JOBS = { jobSize: 4 << 20 };

export interface Compression {
  /** Null for the tuned default. */
  readonly level: number | null;
  /** The output is the same for any count above zero. */
  readonly threads: number;
}

/** Writes one frame, since msb reads no second one. */
export class Encoder {
  readonly #context: ZstdContext;
  readonly #output = Buffer.allocUnsafeSlow(1 << 20);

  /** `emit` must be done with its bytes when it returns. */
  constructor(
    { level, threads }: Compression,
    private readonly emit: (bytes: Buffer) => void,
    done: AbortSignal,
  ) {
    this.#context = new ZstdContext("compress", done);
    this.#context.set(level === null ? TUNED : { compressionLevel: level });
    try {
      this.#context.set({ nbWorkers: threads, ...(level === null ? TUNED_JOBS : SMALL_JOBS) });
    } catch {
      // A system's libzstd before 1.5 is built without threads, and compresses on this one.
    }
  }

  write(bytes: Uint8Array): void {
    for (let rest = bytes; rest.length > 0;) {
      let step = this.#step(rest, false);
      rest = rest.subarray(step.consumed);
      // Or input would be taken faster than output is given, and finished jobs would pile up.
      while (step.produced === this.#output.length) step = this.#step(NOTHING, false);
    }
  }

  end(): void {
    while (!this.#step(NOTHING, true).finished);
  }

  #step(input: Uint8Array, last: boolean): Step {
    const step = this.#context.step(this.#output, input, last);
    if (step.produced > 0) this.emit(this.#output.subarray(0, step.produced));
    return step;
  }
}

/** Turns input into output, and says how many bytes of each it used. */
export interface Decoder {
  step(output: Buffer, input: Uint8Array): { produced: number; consumed: number };
  /** Called when the input has ended. */
  checkComplete(): void;
}

export function isZstd(start: Buffer): boolean {
  const magic = start.length >= 4 ? start.readUInt32LE() : 0;
  return magic === FRAME_MAGIC || (magic & SKIPPABLE_MASK) === SKIPPABLE_MAGIC;
}

/** Reads any number of frames, skippable ones included. */
export function zstdDecoder(maxWindowLog: number, done: AbortSignal): Decoder {
  const context = new ZstdContext("decompress", done);
  context.set({ windowLogMax: maxWindowLog });
  let insideFrame = false;
  return {
    step(output, input) {
      // bsdtar pads its output with zeros to a whole record. No frame starts with one.
      if (!insideFrame && input[0] === 0) {
        const next = input.findIndex(Boolean);
        return { produced: 0, consumed: next < 0 ? input.length : next };
      }
      try {
        const step = context.step(output, input);
        if (step.produced + step.consumed > 0) insideFrame = !step.finished;
        return step;
      } catch (error) {
        if (!(error instanceof ZstdError)) throw error;
        const { message } = error;
        if (!/too much memory/i.test(message)) throw damagedArchive(`its zstd data is not valid (${message})`);
        throw new LimitExceededError(
          `The archive's zstd window is over the limit of ${2 ** (maxWindowLog - 20)} MiB`,
          "Allow up to 2 GiB with --max-window-log 31 (maxWindowLog in the SDK).",
        );
      }
    },
    checkComplete() {
      if (insideFrame) throw truncatedArchive("it ends inside a zstd frame, or has stray bytes after one");
    },
  };
}
