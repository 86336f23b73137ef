import { PassThrough, type Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Content } from "../node.js";
import type { DiskReader } from "../../disk/extents.js";
import { FileNotFoundError, InvalidArgumentError } from "../../errors.js";
import { meter, type OperationOptions } from "../../progress.js";
import { deleted, openUpper, OVERLAY, resolve, typeOf } from "./upper.js";

export const CHUNK = 1024 * 1024;

/** Gives the stream as soon as the file is found, and keeps the disk that `withDisk` lends until the stream is done. */
export function streamFile(
  withDisk: (use: (disk: DiskReader) => Promise<void>) => Promise<void>,
  path: string,
  options: OperationOptions,
): Promise<Readable> {
  const { signal } = options;
  return new Promise((found, failed) => {
    let stream: PassThrough | undefined;
    // A reader that has paused would never let the copy notice.
    const abort = (): void => void stream?.destroy(signal?.reason);
    signal?.addEventListener("abort", abort);
    withDisk(async (disk) => {
      const content = await openFile(disk, path, signal);
      signal?.throwIfAborted();
      stream = new PassThrough();
      found(stream);
      // It ends only once `withDisk` has seen that the disk did not change.
      await pipeline(chunksOf(content, options), stream, { end: false });
    })
      .then(
        () => stream?.end(),
        (error: Error) => (stream ? stream.destroy(error) : failed(error)),
      )
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}

export async function openFile(disk: DiskReader, guestPath: string, signal?: AbortSignal): Promise<Content> {
  const { path, node } = await resolve(await openUpper(disk, signal), guestPath, "follow");
  const type = typeOf(node);
  if (type === "whiteout") throw deleted(path);
  if (type !== "file")
    throw new InvalidArgumentError(`${path} is a ${type}, not a regular file`, "Use `msbsnap files` to list it.");
  // Reading it would give zeros.
  if ((await node.xattrs()).has(`${OVERLAY}metacopy`))
    throw new FileNotFoundError(
      `The snapshot's own layer holds only the attributes of ${path}`,
      "Its content comes from the image: boot the snapshot to read it.",
    );
  return node.content();
}

export async function* chunksOf(content: DiskReader, options: OperationOptions): AsyncGenerator<Buffer> {
  const advance = meter(options, "reading", content.size);
  for (let offset = 0; offset < content.size; offset += CHUNK) {
    const chunk = Buffer.allocUnsafe(Math.min(CHUNK, content.size - offset));
    await content.read(chunk, offset);
    advance(chunk.length);
    yield chunk;
  }
}
