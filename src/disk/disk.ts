import { read } from "node:fs";
import { promisify } from "node:util";
import { SourceChangedError } from "../errors.js";
import {
  appendExtent,
  type DiskReader,
  endOf,
  type Extent,
  firstEndingAfter,
  roundedOut,
  shapeHints,
  subtract,
} from "./extents.js";
import { BLOCK } from "./units.js";

/** An open file, in a form that can cross threads. */
export interface FileRef {
  readonly path: string;
  readonly fd: number;
}

/** A run of a disk's bytes, and where they are kept. */
export interface Piece extends Extent {
  /** Null for bytes that arrive in order from a stream. */
  readonly file: FileRef | null;
  readonly fileOffset: number;
}

/** A disk put together from one or more files. What no piece covers reads as zeros. */
export interface Disk {
  readonly size: number;
  readonly pieces: readonly Piece[];
}

shapeHints.push({ offset: null, length: null, file: null, fileOffset: null });

const readAt = promisify(read);

export function piecesOf(extents: readonly Extent[], file: FileRef | null): Piece[] {
  return extents.map(({ offset, length }) => ({ offset, length, file, fileOffset: offset }));
}

/** The parts of `disk` that lie inside `ranges`. */
export function restrict(disk: Disk, ranges: readonly Extent[]): Disk {
  const pieces: Piece[] = [];
  for (const range of ranges) {
    for (let index = firstEndingAfter(disk.pieces, range.offset); ; index++) {
      const piece = disk.pieces[index];
      if (!piece || piece.offset >= endOf(range)) break;
      const offset = Math.max(piece.offset, range.offset);
      const length = Math.min(endOf(piece), endOf(range)) - offset;
      const fileOffset = piece.fileOffset + offset - piece.offset;
      if (length > 0) pieces.push(length === piece.length ? piece : { offset, length, file: piece.file, fileOffset });
    }
  }
  return { size: disk.size, pieces };
}

/** `disk` with holes at `ranges`. */
export function without(disk: Disk, ranges: readonly Extent[]): Disk {
  return restrict(disk, subtract([{ offset: 0, length: disk.size }], ranges));
}

/** `upper` laid over `lower`, which shows only outside `covered`. */
export function overlay(lower: Disk, upper: Disk, covered: readonly Extent[] = upper.pieces): Disk {
  const showing = without({ ...lower, size: upper.size }, covered);
  return { size: upper.size, pieces: [...showing.pieces, ...upper.pieces].toSorted((a, b) => a.offset - b.offset) };
}

/** The whole blocks that `extents` touch, cut off at `size`. */
export function blocksOf(extents: readonly Extent[], size: number): Extent[] {
  return roundedOut(extents, BLOCK, size);
}

/** Where two disks show the very same bytes of the same open file, which need no reading to compare. */
export function sharedBy(a: Disk, b: Disk): Extent[] {
  const shared: Extent[] = [];
  for (const piece of a.pieces) {
    for (const other of piece.file ? restrict(b, [piece]).pieces : []) {
      if (other.file === piece.file && other.fileOffset - other.offset === piece.fileOffset - piece.offset)
        appendExtent(shared, other.offset, other.length);
    }
  }
  return shared;
}

export function readerOf(disk: Disk): DiskReader {
  return {
    size: disk.size,
    async read(target, offset) {
      const { pieces } = restrict(disk, [{ offset, length: target.length }]);
      if (pieces[0]?.length !== target.length) target.fill(0);
      for (const piece of pieces) {
        const part = target.subarray(piece.offset - offset, endOf(piece) - offset);
        await readFully(piece.file as FileRef, part, piece.fileOffset);
      }
    },
  };
}

export async function readFully(file: FileRef, target: Buffer, position: number): Promise<void> {
  for (let done = 0; done < target.length;) {
    const { bytesRead } = await readAt(file.fd, target, done, target.length - done, position + done);
    if (bytesRead === 0) throw changedError(file.path);
    done += bytesRead;
  }
}

export function changedError(path: string): SourceChangedError {
  return new SourceChangedError(
    `${path} changed while it was being read`,
    "Stop whatever writes to it, then try again.",
  );
}
