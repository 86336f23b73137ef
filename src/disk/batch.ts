// Disks are handled a batch at a time, in buffers that all threads share.
import { readSync } from "node:fs";
import { BLOCK, changedError, type FileRef, type Piece } from "./disk.js";
import { appendExtent, endOf, type Extent } from "./extents.js";

/** The size of a Merkle leaf. A batch packs whole windows side by side, and leaves out those with no data. */
export const WINDOW = 65536;
const WINDOWS_PER_BATCH = 64;
export const BATCH_BYTES: number = WINDOW * WINDOWS_PER_BATCH;
/** Spare bytes before a batch's first window. */
export const HEADROOM: number = BLOCK;

/** An extent of the disk, and its place in the batch's buffer. */
export interface Placed extends Extent {
  readonly at: number;
}

export type Run = Piece & Placed;

export interface Batch {
  readonly memory: Uint8Array;
  /** The numbers of its windows on the disk. */
  readonly windows: readonly number[];
  readonly runs: readonly Run[];
}

export function* planBatches(
  pieces: readonly Piece[],
  most: number = WINDOWS_PER_BATCH,
): Generator<Omit<Batch, "memory">> {
  let [windows, runs]: [number[], Run[]] = [[], []];
  for (const piece of pieces) {
    for (let offset = piece.offset; offset < endOf(piece);) {
      const first = Math.floor(offset / WINDOW);
      if (windows.at(-1) !== first) {
        if (windows.length === most) {
          yield { windows, runs };
          [windows, runs] = [[], []];
        }
        windows.push(first);
      }
      const at = HEADROOM + (windows.length - 1) * WINDOW + (offset % WINDOW);
      const length = Math.min(endOf(piece) - offset, HEADROOM + most * WINDOW - at);
      for (let window = first + 1; window * WINDOW < offset + length; window++) windows.push(window);
      runs.push({ offset, length, at, file: piece.file, fileOffset: piece.fileOffset + offset - piece.offset });
      offset += length;
    }
  }
  if (runs.length > 0) yield { windows, runs };
}

export function allocateBatchMemory(): Uint8Array {
  return new Uint8Array(new SharedArrayBuffer(HEADROOM + BATCH_BYTES));
}

export function bufferOf(memory: Uint8Array): Buffer {
  return Buffer.from(memory.buffer, memory.byteOffset, memory.length);
}

export function bytesOf(memory: Uint8Array, { at, length }: Placed): Buffer {
  return Buffer.from(memory.buffer, memory.byteOffset + at, length);
}

/** Completes a batch's windows: reads the runs that lie in files, and zeroes what no run covers. */
export function fillFromFiles({ memory, windows, runs }: Batch): void {
  const buffer = bufferOf(memory);
  let filled = HEADROOM;
  for (const run of runs) {
    if (filled < run.at) buffer.fill(0, filled, run.at);
    filled = run.at + run.length;
    if (run.file) readRun(run.file, bytesOf(memory, run), run.fileOffset);
  }
  buffer.fill(0, filled, HEADROOM + windows.length * WINDOW);
}

/** Reads `pieces`, which lie inside `windows`, into a second buffer with the same layout as the batch's own. */
export function readAlongside(buffer: Buffer, windows: readonly number[], pieces: readonly Piece[]): void {
  buffer.fill(0, HEADROOM, HEADROOM + windows.length * WINDOW);
  for (const { offset, length, file, fileOffset } of pieces) {
    const at = HEADROOM + windows.indexOf(Math.floor(offset / WINDOW)) * WINDOW + (offset % WINDOW);
    readRun(file as FileRef, buffer.subarray(at, at + length), fileOffset);
  }
}

/** The whole blocks that `runs` touch and for which `wanted` holds, given their place in the buffer. */
export function selectBlocks(runs: readonly Placed[], size: number, wanted: (at: number) => boolean): Placed[] {
  const selected: Array<{ offset: number; length: number; at: number }> = [];
  let next = 0;
  for (const run of runs) {
    for (let at = Math.max(next, run.at - (run.at % BLOCK)); at < run.at + run.length; next = at += BLOCK) {
      if (!wanted(at)) continue;
      const offset = run.offset + at - run.at;
      const length = Math.min(BLOCK, size - offset);
      const last = selected.at(-1);
      if (last && endOf(last) === offset) last.length += length;
      else selected.push({ offset, length, at });
    }
  }
  return selected;
}

const ZERO_BLOCK = Buffer.alloc(BLOCK);

export function nonZeroBlocks(memory: Uint8Array, runs: readonly Placed[], size: number): Placed[] {
  const buffer = bufferOf(memory);
  const words = new Int32Array(memory.buffer, memory.byteOffset, memory.length / 4);
  // The first bytes settle nearly every block without a call.
  const startsNonZero = (word: number): boolean => Boolean(words[word] || words[word + 1] || words[word + 2]);
  return selectBlocks(
    runs,
    size,
    (at) => startsNonZero(at / 4) || buffer.compare(ZERO_BLOCK, 0, BLOCK, at, at + BLOCK) !== 0,
  );
}

export function appendAll(extents: Extent[], more: readonly Extent[]): void {
  for (const { offset, length } of more) appendExtent(extents, offset, length);
}

/** Synchronous, so that the bytes land in this core's cache. */
function readRun(file: FileRef, target: Buffer, position: number): void {
  for (let done = 0; done < target.length;) {
    const count = readSync(file.fd, target, done, target.length - done, position + done);
    if (count === 0) throw changedError(file.path);
    done += count;
  }
}
