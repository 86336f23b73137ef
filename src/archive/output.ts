import { createWriteStream, readlinkSync, realpathSync, statSync, WriteStream } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { basename, dirname, resolve } from "node:path";
import { Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { PRIVATE_FILE, whileSyncing } from "../os/durable.js";
import { publishOver } from "../os/move.js";
import { tooLarge } from "../os/refusals.js";
import { withStaging } from "../os/staging.js";
import { statOf } from "../os/stamp.js";
import { ForeignFilesError, InvalidArgumentError, MsbsnapError } from "../errors.js";
import { untilAborted } from "../abort.js";
import { HEADROOM } from "../pipeline/batch.js";
import { withBatchMemory } from "../pipeline/batch-memory.js";
import { DirectWriter } from "../pipeline/direct.js";
import { withReader } from "./input.js";
import { isFirstMember } from "./layout.js";
import type { WriteJob } from "./write-worker.js";

/** A stream that copies each chunk into buffers of its own before it calls back. */
export class BufferingStream extends Writable {}

/** Where an archive goes: a file that the writer fills itself, or a stream that takes what it returns. */
export interface Sink extends Pick<WriteJob, "fd" | "direct"> {
  /** Is done with the chunks' memory when it resolves. */
  readonly write: (chunks: readonly Uint8Array[]) => Promise<void>;
}

/** Runs `work` on a new, empty sink, for about so many bytes. A file gets its name only if that succeeds. */
export type SinkOpener = <Result>(work: (sink: Sink) => Promise<Result>, bytes?: number) => Promise<Result>;

export interface Destination {
  /** A file can be begun again. A stream cannot. */
  readonly isFile: boolean;
  readonly withSink: SinkOpener;
}

/** Checks that `output` may be written, and changes nothing yet. Only an archive is replaced, unless `replace`. */
export async function destinationFor(
  output: string | Writable,
  signal?: AbortSignal,
  { replace = false } = {},
): Promise<Destination> {
  if (typeof output !== "string") return { isFile: false, withSink: (work) => withStreamSink(output, signal, work) };
  const stats = statSync(output, { throwIfNoEntry: false });
  if (stats?.isFIFO() || stats?.isCharacterDevice() || stats?.isSocket()) {
    const withSink: SinkOpener = (work) => {
      const stream = createWriteStream(output);
      // Also after a failure, or its reader would wait for ever.
      return withStreamSink(stream, signal, work).finally(() => stream.destroy());
    };
    return { isFile: false, withSink };
  }
  if (stats && !stats.isFile())
    throw new InvalidArgumentError(`${output} is not a file`, "Give the archive's own name, such as out.tar.");
  if (stats && stats.size > 0 && !replace && !(await isSnapshotArchive(output))) {
    throw new ForeignFilesError(
      `${output} exists and is not an archive that save wrote`,
      "Choose another name, or delete it first.",
    );
  }
  return { isFile: true, withSink: (work, bytes = 0) => withFileSink(linkTarget(output), bytes, signal, work) };
}

function withFileSink<Result>(
  path: string,
  bytes: number,
  signal: AbortSignal | undefined,
  work: (sink: Sink) => Promise<Result>,
): Promise<Result> {
  return withStaging(dirname(path), async (staging) => {
    const staged = staging.newPath();
    const file = await open(staged, "wx", PRIVATE_FILE);
    let result: Result;
    try {
      result = await fill(file, bytes, work);
    } catch (error) {
      throw tooLarge(error, `The archive ${basename(path)}`, dirname(path));
    } finally {
      await file.close();
    }
    signal?.throwIfAborted();
    await publishOver(staged, path);
    return result;
  });
}

async function fill<Result>(file: FileHandle, bytes: number, work: (sink: Sink) => Promise<Result>): Promise<Result> {
  const sink = { fd: file.fd, write: async (): Promise<void> => {} };
  const writer = await DirectWriter.for(file, [{ offset: 0, length: bytes }]);
  if (!writer) return whileSyncing(file, () => work(sink));
  const write = (memory: Uint8Array): Promise<Result> =>
    work({ ...sink, direct: { fd: writer.fd, memory: memory.subarray(HEADROOM) } });
  return whileSyncing(file, () => withBatchMemory(write).finally(() => writer.close()), true);
}

async function withStreamSink<Result>(
  stream: Writable,
  signal: AbortSignal | undefined,
  work: (sink: Sink) => Promise<Result>,
): Promise<Result> {
  // A stream that is destroyed may never call back for a write, so each wait also watches for that.
  const failure = new AbortController();
  const stopped = signal ? AbortSignal.any([signal, failure.signal]) : failure.signal;
  finished(stream, { readable: false }).catch((error: unknown) => failure.abort(error));
  const until = (start: (done: (error?: Error | null) => void) => void): Promise<void> =>
    untilAborted(new Promise((done, fail) => start((error) => (error ? fail(error) : done()))), stopped);

  // Any other stream may hold on to a chunk after calling back, as a PassThrough does.
  const keepsNothing = stream instanceof BufferingStream || stream instanceof WriteStream || stream === process.stdout;
  const write = async (chunks: readonly Uint8Array[]): Promise<void> => {
    const given = keepsNothing ? chunks : chunks.map((chunk) => Buffer.from(chunk));
    await until((done) =>
      given.forEach((chunk, index) => stream.write(chunk, index === given.length - 1 ? done : undefined)),
    );
  };
  const result = await work({ fd: null, write });
  await until((done) => stream.end(done));
  return result;
}

async function isSnapshotArchive(path: string): Promise<boolean> {
  try {
    const first = await withReader(path, {}, (reader) => reader.call("next"));
    return first !== null && isFirstMember(first.path);
  } catch (error) {
    if (error instanceof MsbsnapError) return false;
    throw error;
  }
}

/** A link is kept, and the file that it points to is written, whether or not that exists yet. */
function linkTarget(path: string): string {
  return statOf(path)?.isSymbolicLink() ? linkTarget(resolve(realpathSync(dirname(path)), readlinkSync(path))) : path;
}
