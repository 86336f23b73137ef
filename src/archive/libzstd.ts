// The streaming calls of libzstd. `node:zlib` offers no way to them that keeps several threads busy on one frame, or
// that decodes into a given buffer.
import { findLibrary, loadKoffi } from "../os/native.js";
import { UnsupportedError } from "../errors.js";

/** The numbers of zstd.h, which are part of its stable interface. */
const PARAMETERS = {
  compressionLevel: 100,
  windowLog: 101,
  hashLog: 102,
  searchLog: 104,
  minMatch: 105,
  strategy: 107,
  checksumFlag: 201,
  nbWorkers: 400,
  jobSize: 401,
  overlapLog: 402,
  windowLogMax: 100,
};
const [CONTINUE, END] = [0, 2];
const RESET_SESSION_ONLY = 1;
/** A strategy. */
export const LAZY = 4;

export type ZstdParameters = Partial<Record<keyof typeof PARAMETERS, number>>;

export interface Step {
  readonly produced: number;
  readonly consumed: number;
  /** Whether a frame has been ended and all its output given. */
  readonly finished: boolean;
}

/** What libzstd itself refused. */
export class ZstdError extends Error {}

type Call<Result> = (...args: unknown[]) => Result;
type Calls = Record<"create" | "free", Call<unknown>> & Record<"set" | "reset" | "step", Call<number>>;

let bound: { compress: Calls; decompress: Calls; errorName: Call<string> } | undefined;

/** Results are declared signed, since zstd's errors are small negative numbers in a size_t. */
export function loadZstd(): NonNullable<typeof bound> {
  if (bound) return bound;
  const library = findLibrary("zstd", 1, "ZSTD_compressStream2");
  if (!library) {
    throw new UnsupportedError(
      `Node ${process.versions.node} offers no zstd, and the system has no libzstd 1.4 or later`,
      "Use Node 22.15 or later from nodejs.org, or install zstd (`apt install libzstd1`, `brew install zstd`).",
    );
  }
  const calls = (context: string, step: string): Calls => ({
    create: library.func(`void *ZSTD_create${context}()`),
    free: library.func(`int64 ZSTD_free${context}(void *)`),
    set: library.func(`int64 ZSTD_${context}_setParameter(void *, int, int)`),
    reset: library.func(`int64 ZSTD_${context}_reset(void *, int)`),
    step: library.func(step),
  });
  return (bound = {
    compress: calls("CCtx", "int64 ZSTD_compressStream2(void *, void *, void *, int)"),
    decompress: calls("DCtx", "int64 ZSTD_decompressStream(void *, void *, void *)"),
    errorName: library.func("const char *ZSTD_getErrorName(int64)"),
  });
}

/** ZSTD_outBuffer and ZSTD_inBuffer: an address, a size and a position. */
const [target, source] = [new BigUint64Array(3), new BigUint64Array(3)];

function pointAt(buffer: BigUint64Array, bytes: Uint8Array): BigUint64Array {
  buffer[0] = bytes.length > 0 ? loadKoffi().address(bytes) : 0n;
  buffer[1] = BigInt(bytes.length);
  buffer[2] = 0n;
  return buffer;
}

function checked(result: number): number {
  if (result < 0) throw new ZstdError(loadZstd().errorName(result));
  return result;
}

/** Holds memory and threads that no garbage collection frees, until `done` aborts. */
export class ZstdContext {
  readonly #calls: Calls;
  readonly #pointer: unknown;
  #freed = false;

  constructor(
    private readonly direction: "compress" | "decompress",
    done: AbortSignal,
  ) {
    done.throwIfAborted();
    this.#calls = loadZstd()[direction];
    this.#pointer = this.#calls.create();
    if (!this.#pointer) throw new ZstdError("out of memory");
    const free = (): void => {
      this.#freed = true;
      this.#calls.free(this.#pointer);
    };
    done.addEventListener("abort", free, { once: true });
  }

  set(parameters: ZstdParameters): void {
    for (const [name, value] of Object.entries(parameters))
      checked(this.#calls.set(this.#live(), PARAMETERS[name as keyof ZstdParameters], value));
  }

  /** Forgets a frame that was left unfinished. */
  reset(): void {
    checked(this.#calls.reset(this.#live(), RESET_SESSION_ONLY));
  }

  /** `last` asks a compressor to end its frame. */
  step(output: Uint8Array, input: Uint8Array, last = false): Step {
    const directive = this.direction === "compress" ? [last ? END : CONTINUE] : [];
    const left = checked(this.#calls.step(this.#live(), pointAt(target, output), pointAt(source, input), ...directive));
    return { produced: Number(target[2]), consumed: Number(source[2]), finished: left === 0 };
  }

  #live(): unknown {
    if (this.#freed) throw new Error("a zstd context was used after its work was done");
    return this.#pointer;
  }
}
