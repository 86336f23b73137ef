import { closeSync, constants, fchmodSync, fchownSync, futimesSync, openSync, writeSync } from "node:fs";
import { type Attributes, ifAllowed, isRefusedName, timeOf } from "./host.js";

/** With O_EXCL, nothing that is there is opened, and no symlink is followed. */
export const CREATE: number = constants.O_WRONLY | constants.O_CREAT | constants.O_EXCL;

export interface SmallFile extends Attributes {
  readonly path: string;
  readonly size: number;
}

export interface BatchOutcome {
  /** Indexes into the batch. */
  readonly refused: number[];
  readonly deniedOwners: number;
}

export function writeAll(fd: number, bytes: Uint8Array, start: number, length: number, position: number): void {
  for (let done = 0; done < length;) done += writeSync(fd, bytes, start + done, length - done, position + done);
}

/** Makes small files, which is where the time goes: as a rule in four system calls each. */
export class ExtractWorker {
  static readonly role = "extract";

  /** `unmasked` has the permission bits that a new file gets as asked. */
  constructor(private readonly setup: { unmasked: number }) {}

  /** The files' bytes follow one another in `memory`. */
  write(files: readonly SmallFile[], memory: SharedArrayBuffer): BatchOutcome {
    const bytes = new Uint8Array(memory);
    const refused: number[] = [];
    let [start, deniedOwners] = [0, 0];
    for (const [index, { path, size, mode, owner, modifiedMs }] of files.entries()) {
      start += size;
      let fd: number;
      try {
        fd = openSync(path, CREATE, mode & 0o777);
      } catch (error) {
        if (!isRefusedName(error)) throw error;
        refused.push(index);
        continue;
      }
      try {
        writeAll(fd, bytes, start - size, size, 0);
        if (owner && !ifAllowed(() => fchownSync(fd, ...owner))) deniedOwners++;
        if (mode & ~this.setup.unmasked) ifAllowed(() => fchmodSync(fd, mode));
        futimesSync(fd, timeOf(modifiedMs), timeOf(modifiedMs));
      } finally {
        closeSync(fd);
      }
    }
    return { refused, deniedOwners };
  }
}
