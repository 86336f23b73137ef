import { createReadStream, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { untilAborted } from "../abort.js";
import { FileNotFoundError, hasCode, InvalidArgumentError } from "../errors.js";
import { piecesOf } from "../disk/disk.js";
import { DirectReader } from "../pipeline/direct.js";
import { Actor, type Lane, lanesFor } from "../pool/threads.js";
import { damagedArchive, truncatedArchive } from "./damage.js";
import { inTurn, isAlone } from "./queue.js";
import { type ReadJob, ReadWorker } from "./read-worker.js";
import type { ArchiveInput } from "./types.js";
import { DEFAULT_WINDOW_LOG, isZstd } from "./zstd.js";

const MAGIC_BYTES = 4;
const FEED_BYTES = 256 << 10;
const FEEDS_IN_FLIGHT = 16;
/** A guess at how far zstd shrinks a disk, to start the threads that it will need early. */
const USUAL_RATIO = 3;

export interface InputOptions {
  readonly signal?: AbortSignal;
  readonly maxWindowLog?: number;
}

type Work<Result> = (reader: Actor<ReadWorker>) => Promise<Result>;

/** Runs `work` on a reader of `input`. The compression is known by the first bytes, never by a name. */
export async function withReader<Result>(
  input: ArchiveInput,
  options: InputOptions,
  work: Work<Result>,
): Promise<Result> {
  const { signal, maxWindowLog = DEFAULT_WINDOW_LOG } = options;
  if (!Number.isInteger(maxWindowLog) || maxWindowLog < DEFAULT_WINDOW_LOG || maxWindowLog > 31) {
    throw new InvalidArgumentError(
      `${maxWindowLog} is not a window limit`,
      `Give a power of two's exponent, ${DEFAULT_WINDOW_LOG} to 31.`,
    );
  }
  if (typeof input !== "string") return withStream(input, maxWindowLog, signal, work);

  const stats = statSync(input, { throwIfNoEntry: false });
  if (!stats) throw new FileNotFoundError(`${input} does not exist`, "Name an archive.");
  if (stats.isDirectory())
    throw new InvalidArgumentError(
      `${input} is a folder, not an archive`,
      "A snapshot's folder can be used where it is, by its path.",
    );
  if (!stats.isFile()) return withStream(createReadStream(input), maxWindowLog, signal, work);

  const bytes = stats.size * USUAL_RATIO;
  const file = await open(input);
  try {
    const { buffer: start } = await file.read(Buffer.alloc(MAGIC_BYTES), 0, MAGIC_BYTES, 0);
    if (isGzip(start)) return await withStream(createReadStream(input), maxWindowLog, signal, work);
    const job = { fd: file.fd, zstd: isZstd(start), maxWindowLog };
    const { size } = stats;
    return await inTurn("reading", bytes, signal, async () => {
      const [lane] = lanesFor(bytes);
      const pieces = piecesOf([{ offset: 0, length: size }], { path: input, fd: file.fd });
      // It keeps two of the shared buffers, which several at once would need for their batches.
      const direct = isAlone("reading") ? await DirectReader.for({ size, pieces }) : null;
      if (!direct) return withWorker(lane, job, signal, work);
      return direct.withChunks(size, (chunks) =>
        withWorker(lane, { ...job, fd: null }, signal, work, async (reader) => {
          for await (const chunk of chunks) await reader.call("feed", chunk);
        }),
      );
    });
  } finally {
    await file.close();
  }
}

async function withStream<Result>(
  source: AsyncIterable<Uint8Array>,
  maxWindowLog: number,
  signal: AbortSignal | undefined,
  work: Work<Result>,
): Promise<Result> {
  const iterator = source[Symbol.asyncIterator]();
  try {
    const start = await untilAborted(readStart(iterator), signal);
    const whole = resumed(start, iterator);
    return await withWorker(lanesFor(0)[0], { fd: null, zstd: isZstd(start), maxWindowLog }, signal, work, (reader) =>
      feedCopies(reader, isGzip(start) ? gunzipped(whole) : whole),
    );
  } finally {
    if (source instanceof Readable) source.destroy();
    else void iterator.return?.().catch(() => {});
  }
}

/** `feed` gives the input to a reader that has no file. */
function withWorker<Result>(
  lane: Lane,
  job: ReadJob,
  signal: AbortSignal | undefined,
  work: Work<Result>,
  feed?: Work<void>,
): Promise<Result> {
  // The failure of the input has to reach a reader that is waiting for it.
  const failure = new AbortController();
  const reader = Actor.start(lane, ReadWorker, job, AbortSignal.any([failure.signal, ...(signal ? [signal] : [])]));
  feed?.(reader)
    .then(() => reader.call("feed", null))
    .catch((error: unknown) => failure.abort(error));
  return work(reader).finally(() => reader.stop());
}

async function feedCopies(reader: Actor<ReadWorker>, chunks: AsyncIterable<Uint8Array>): Promise<void> {
  const inFlight: Array<Promise<unknown>> = [];
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at += FEED_BYTES) {
      if (inFlight.length === FEEDS_IN_FLIGHT) await inFlight.shift();
      // A copy: the producer may reuse its buffer, and a view would take all of that buffer across threads.
      const taken = reader.call("feed", new Uint8Array(chunk.subarray(at, at + FEED_BYTES)));
      taken.catch(() => {});
      inFlight.push(taken);
    }
  }
}

async function readStart(iterator: AsyncIterator<Uint8Array>): Promise<Buffer> {
  let start = Buffer.alloc(0);
  while (start.length < MAGIC_BYTES) {
    const next = await iterator.next();
    if (next.done) break;
    if (!(next.value instanceof Uint8Array))
      throw new InvalidArgumentError("The stream gives text, not bytes", "Open it with no encoding.");
    start = Buffer.concat([start, next.value]);
  }
  return start;
}

async function* resumed(start: Buffer, iterator: AsyncIterator<Uint8Array>): AsyncGenerator<Uint8Array> {
  yield start;
  for (let next = await iterator.next(); !next.done; next = await iterator.next()) yield next.value;
}

async function* gunzipped(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  try {
    yield* pipeline(chunks, createGunzip({ chunkSize: FEED_BYTES }), () => {});
  } catch (error) {
    if (hasCode(error, "Z_BUF_ERROR")) throw truncatedArchive();
    throw hasCode(error, "Z_DATA_ERROR")
      ? damagedArchive(`its gzip data is not valid (${(error as Error).message})`)
      : error;
  }
}

function isGzip(start: Buffer): boolean {
  return start[0] === 0x1f && start[1] === 0x8b;
}
