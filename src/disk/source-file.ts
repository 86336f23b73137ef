import { type BigIntStats, closeSync, constants, fstatSync, openSync } from "node:fs";
import { InvalidArgumentError } from "../errors.js";
import { paced } from "../pacer.js";
import { blocksOf, changedError, type Disk, type FileRef, piecesOf } from "./disk.js";
import type { Extent } from "./extents.js";
import { isMostlyCached, openDirect, seekData, seekHole } from "./system.js";

/** Below this, reading around the page cache gains nothing. */
const BYTES_WORTH_DIRECT_READS = 32 << 20;

export interface SourceFile extends Disk {
  readonly file: FileRef;
}

/** The files that one operation reads. */
export class Sources {
  readonly #opened: Array<{ file: FileRef; before: BigIntStats }> = [];

  /** The file as a disk. Finding its holes costs two system calls for each run of data. */
  async open(path: string, signal?: AbortSignal): Promise<SourceFile> {
    // Without O_NONBLOCK, opening a FIFO would wait for a writer.
    const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const before = fstatSync(fd, { bigint: true });
    const allocated = Number(before.blocks) * 512;
    const direct = allocated >= BYTES_WORTH_DIRECT_READS && !isMostlyCached(fd, allocated);
    const file = { path, fd, directFd: direct ? openDirect(fd, constants.O_RDONLY) : null };
    this.#opened.push({ file, before });
    if (!before.isFile()) throw new InvalidArgumentError(`${path} is not a regular file`, "Name a raw disk image.");

    const size = Number(before.size);
    const extents: Extent[] = [];
    await paced(dataExtents(fd, size), (extent) => extents.push(extent), signal);
    return { size, file, pieces: piecesOf(blocksOf(extents, size), file) };
  }

  /** Call after the last read and before trusting what was read. */
  checkUnchanged(): void {
    for (const { file, before } of this.#opened) {
      const after = fstatSync(file.fd, { bigint: true });
      // Not ctime, which also moves when msb links the file into a sandbox.
      if (after.mtimeNs !== before.mtimeNs || after.size !== before.size) throw changedError(file.path);
    }
  }

  close(): void {
    for (const { file } of this.#opened.splice(0)) {
      closeSync(file.fd);
      if (file.directFd !== null) closeSync(file.directFd);
    }
  }
}

/** Runs `work`, and fails if any file that it opened was written to meanwhile. */
export async function withSources<Result>(work: (sources: Sources) => Promise<Result>): Promise<Result> {
  const sources = new Sources();
  try {
    // Also after a failure: a hash that does not match is then no sign of damage.
    return await work(sources).finally(() => sources.checkUnchanged());
  } finally {
    sources.close();
  }
}

function* dataExtents(fd: number, size: number): Generator<Extent> {
  for (let offset = seekData(fd, 0); offset >= 0 && offset < size;) {
    const end = seekHole(fd, offset);
    if (end <= offset) return;
    yield { offset, length: end - offset };
    offset = seekData(fd, end);
  }
}
