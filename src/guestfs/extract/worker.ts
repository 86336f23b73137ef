import {
  closeSync,
  constants,
  fchmodSync,
  fchownSync,
  ftruncateSync,
  futimesSync,
  openSync,
  readSync,
  writeSync,
} from "node:fs";
import { changedError } from "../../disk/disk.js";
import type { Span } from "../node.js";
import { type Attributes, ifAllowed, isRefusedName, timeOf } from "./host.js";

/** With O_EXCL, nothing that is there is opened, and no symlink is followed. */
export const CREATE: number = constants.O_WRONLY | constants.O_CREAT | constants.O_EXCL;

export interface SmallFile extends Attributes {
  readonly path: string;
  readonly size: number;
  readonly spans: readonly Span[];
}

export interface BatchOutcome {
  /** Indexes into the batch. */
  readonly refused: number[];
  readonly deniedOwners: number;
}

export function writeAll(fd: number, bytes: Uint8Array, length: number, position: number): void {
  for (let done = 0; done < length;) done += writeSync(fd, bytes, done, length - done, position + done);
}

/** Makes small files, which is where the time goes: as a rule in five system calls each. */
export class ExtractWorker {
  static readonly role = "extract";
  /** Small enough to stay in the processor's cache between the read and the write. */
  readonly #bytes = Buffer.allocUnsafe(256 << 10);

  /** `unmasked` has the permission bits that a new file gets as asked. */
  constructor(private readonly setup: { unmasked: number }) {}

  write(files: readonly SmallFile[]): BatchOutcome {
    const refused: number[] = [];
    let deniedOwners = 0;
    for (const [index, { path, size, spans, mode, owner, modifiedMs }] of files.entries()) {
      let fd: number;
      try {
        fd = openSync(path, CREATE, mode & 0o777);
      } catch (error) {
        if (!isRefusedName(error)) throw error;
        refused.push(index);
        continue;
      }
      try {
        if (this.#copy(spans, fd) < size) ftruncateSync(fd, size);
        if (owner && !ifAllowed(() => fchownSync(fd, ...owner))) deniedOwners++;
        if (mode & ~this.setup.unmasked) ifAllowed(() => fchmodSync(fd, mode));
        futimesSync(fd, timeOf(modifiedMs), timeOf(modifiedMs));
      } finally {
        closeSync(fd);
      }
    }
    return { refused, deniedOwners };
  }

  /** Gives the offset at which the last span ends. */
  #copy(spans: readonly Span[], target: number): number {
    let end = 0;
    for (const [offset, length, source, position] of spans) {
      for (let done = 0, count; done < length; done += count) {
        count = readSync(source, this.#bytes, 0, Math.min(this.#bytes.length, length - done), position + done);
        if (count === 0) throw changedError("The snapshot's disk or image");
        writeAll(target, this.#bytes, count, offset + done);
      }
      end = offset + length;
    }
    return end;
  }
}
