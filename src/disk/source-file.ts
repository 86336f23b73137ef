import { type BigIntStats, closeSync, constants, fstatSync, openSync } from "node:fs";
import { InvalidArgumentError } from "../errors.js";
import { changedError, type Disk, type FileRef, piecesOf } from "./disk.js";
import { lanesFor } from "../pool/threads.js";
import { findData } from "./holes.js";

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
    return { size, file, pieces: piecesOf(await findData(fd, size, signal), file) };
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
