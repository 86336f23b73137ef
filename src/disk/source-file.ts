import { type BigIntStats, closeSync, constants, fstatSync, openSync } from "node:fs";
import { InvalidArgumentError } from "../errors.js";
import { paced } from "../pacer.js";
import { changedError, type Disk, type FileRef, type Piece } from "./disk.js";
import { seekData, seekHole } from "../os/system.js";
import { lanesFor } from "../pool/threads.js";
import { BLOCK } from "./units.js";

export interface SourceFile extends Disk {
  readonly file: FileRef;
}

/** How much of its files an operation reads. */
type Reading = "all" | "parts";

/** The files that one operation reads. */
export class Sources {
  readonly #opened: Array<{ file: FileRef; before: BigIntStats }> = [];

  constructor(private readonly reading: Reading) {}

  /** The file as a disk. Finding its holes costs two system calls for each run of data. */
  async open(name: string | Buffer, signal?: AbortSignal): Promise<SourceFile> {
    // Without O_NONBLOCK, opening a FIFO would wait for a writer.
    const fd = openSync(name, constants.O_RDONLY | constants.O_NONBLOCK);
    const path = name.toString();
    const before = fstatSync(fd, { bigint: true });
    const file = { path, fd };
    this.#opened.push({ file, before });
    if (!before.isFile()) throw new InvalidArgumentError(`${path} is not a regular file`, "Name a raw disk image.");
    // Threads take a while to start, which the search for holes hides.
    if (this.reading === "all") lanesFor(Number(before.blocks) * 512);

    const size = Number(before.size);
    const pieces: Piece[] = [];
    await paced(dataPieces(file, size), (piece) => pieces.push(piece), signal);
    return { size, file, pieces };
  }

  /** Call after the last read and before trusting what was read. */
  checkUnchanged(): void {
    for (const { file, before } of this.#opened) {
      const after = fstatSync(file.fd, { bigint: true });
      // Not ctime, which also moves when msb links the file into a sandbox.
      if (after.mtimeNs !== before.mtimeNs || after.size !== before.size) throw changedError(file.path);
    }
  }

  /** Closes a file early, when nothing that was read from it is kept. */
  release({ file }: SourceFile): void {
    const index = this.#opened.findLastIndex((opened) => opened.file === file);
    this.#opened.splice(index, 1);
    closeSync(file.fd);
  }

  close(): void {
    for (const { file } of this.#opened.splice(0)) closeSync(file.fd);
  }
}

/** Runs `work`, and fails if any file that it opened was written to meanwhile. */
export async function withSources<Result>(
  work: (sources: Sources) => Promise<Result>,
  reading: Reading = "all",
): Promise<Result> {
  const sources = new Sources(reading);
  try {
    // Also after a failure: a hash that does not match is then no sign of damage.
    return await work(sources).finally(() => sources.checkUnchanged());
  } finally {
    sources.close();
  }
}

/**
 * In whole blocks, also where the filesystem's own are smaller. Only what the filesystem calls a hole is left out:
 * after a search that fails or makes no sense, the rest of the file counts as data.
 */
function* dataPieces(file: FileRef, size: number): Generator<Piece> {
  const piece = (offset: number, end: number): Piece => ({ offset, length: end - offset, file, fileOffset: offset });
  for (let at = 0, covered = 0; at < size;) {
    const offset = Math.max(covered, at - (at % BLOCK));
    const hole = seekHole(file.fd, at);
    if (hole === undefined || hole < at) return yield piece(offset, size);
    const end = Math.min(size, Math.ceil(hole / BLOCK) * BLOCK);
    if (hole > at && end > offset) {
      yield piece(offset, end);
      covered = end;
    }
    if (covered === size) return;
    // Always from inside a hole: from inside data, macOS skips to the next run.
    const next = seekData(file.fd, hole);
    if (next === -1) return;
    if (next === undefined || next <= hole) return yield piece(Math.max(covered, hole - (hole % BLOCK)), size);
    at = next;
  }
}
