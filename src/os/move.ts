// Publishing a file where one rename cannot do it.
import { createReadStream } from "node:fs";
import { open, stat, truncate } from "node:fs/promises";
import { hasCode, StorageError } from "../errors.js";
import { publish, whileSyncing } from "./durable.js";
import { writeFully } from "./write.js";

const CHUNK_BYTES = 1 << 20;

/**
 * Like `publish`, for a file that may be a mount point, as one that is bound into a container is.
 * No rename can replace that, so it is overwritten. It grows first: a lack of space then leaves the old content whole.
 */
export async function publishOver(staged: string, path: string): Promise<void> {
  try {
    return await publish(staged, path);
  } catch (error) {
    if (!hasCode(error, "EBUSY")) throw error;
  }
  const [{ size }, { size: oldSize }] = await Promise.all([stat(staged), stat(path)]);
  await writing(path, (fd) => copyRange(staged, fd, oldSize, size)).catch(async (error: unknown) => {
    await truncate(path, oldSize);
    throw error;
  });
  await writing(path, async (fd) => {
    await copyRange(staged, fd, 0, Math.min(size, oldSize));
    await truncate(path, size);
  }).catch((cause: Error) => {
    throw new StorageError(
      `${path} is a mount point, so it was overwritten in place, and that failed midway: ${cause.message}`,
      "Write it again. Mount its folder instead to have it replaced in one step.",
      { cause },
    );
  });
}

async function writing(path: string, write: (fd: number) => Promise<void>): Promise<void> {
  const file = await open(path, "r+");
  await whileSyncing(file, () => write(file.fd)).finally(() => file.close());
}

async function copyRange(source: string, fd: number, start: number, end: number): Promise<void> {
  if (start >= end) return;
  let position = start;
  for await (const chunk of createReadStream(source, { start, end: end - 1, highWaterMark: CHUNK_BYTES })) {
    writeFully(fd, chunk, position);
    position += chunk.length;
  }
}
