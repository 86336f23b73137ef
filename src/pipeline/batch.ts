// Disks are handled a batch at a time, in buffers that all threads share.
import { readSync } from "node:fs";
import { changedError, type FileRef, type Piece } from "../disk/disk.js";
import { endOf, type Extent } from "../disk/extents.js";
import { BLOCK, LEAF_SIZE } from "../disk/units.js";

/** A batch packs whole leaves side by side, and leaves out those with no data. */
const LEAVES_PER_BATCH = 64;
export const BATCH_BYTES: number = LEAF_SIZE * LEAVES_PER_BATCH;
/** Spare bytes before a batch's first leaf. */
export const HEADROOM: number = BLOCK;
const MAX_DIRECT_RUNS = 32;
/** Shared memory is filled with a number one byte at a time, and with a buffer three times as fast. */
const ZERO_BLOCK = Buffer.alloc(BLOCK);

/** An extent of the disk, and its place in the batch's buffer. */
export interface Placed extends Extent {
  readonly at: number;
}

export type Run = Piece & Placed;

export interface BatchPlan {
  /** The numbers of its leaves on the disk. */
  readonly leaves: readonly number[];
  readonly runs: readonly Run[];
}

export interface Batch extends BatchPlan {
  readonly memory: Uint8Array;
}

export function* planBatches(pieces: readonly Piece[], most: number = LEAVES_PER_BATCH): Generator<BatchPlan> {
  let [leaves, runs]: [number[], Run[]] = [[], []];
  for (const piece of pieces) {
    for (let offset = piece.offset; offset < endOf(piece);) {
      const first = Math.floor(offset / LEAF_SIZE);
      if (leaves.at(-1) !== first) {
        if (leaves.length === most) {
          yield { leaves, runs };
          [leaves, runs] = [[], []];
        }
        leaves.push(first);
      }
      const at = HEADROOM + (leaves.length - 1) * LEAF_SIZE + (offset % LEAF_SIZE);
      const length = Math.min(endOf(piece) - offset, HEADROOM + most * LEAF_SIZE - at);
      for (let leaf = first + 1; leaf * LEAF_SIZE < offset + length; leaf++) leaves.push(leaf);
      runs.push({ offset, length, at, file: piece.file, fileOffset: piece.fileOffset + offset - piece.offset });
      offset += length;
    }
  }
  if (runs.length > 0) yield { leaves, runs };
}

/** Whether these runs are few and aligned enough to go straight to or from a device. */
export function isCoarse(runs: readonly Placed[]): boolean {
  return runs.length <= MAX_DIRECT_RUNS && runs.every(({ at, length }) => at % BLOCK === 0 && length % BLOCK === 0);
}

export function bufferOf(memory: Uint8Array): Buffer {
  return Buffer.from(memory.buffer, memory.byteOffset, memory.length);
}

export function bytesOf(memory: Uint8Array, { at, length }: Placed): Buffer {
  return Buffer.from(memory.buffer, memory.byteOffset + at, length);
}

/** To or from shared memory, `set` and `copy` move a word at a time, and only `fill` goes at full speed. */
export function copyInto(memory: Uint8Array, bytes: Uint8Array, at = 0): void {
  if (bytes.length > 0) bufferOf(memory).fill(bytes, at, at + bytes.length);
}

export function readFromFiles({ memory, runs }: Batch): void {
  for (const run of runs) if (run.file) readRun(run.file, bytesOf(memory, run), run.fileOffset);
}

/** Zeroes the parts of a batch's leaves that no run covers. */
export function zeroGaps({ memory, leaves, runs }: Batch): void {
  const buffer = bufferOf(memory);
  let filled = HEADROOM;
  for (const run of runs) {
    if (filled < run.at) buffer.fill(ZERO_BLOCK, filled, run.at);
    filled = run.at + run.length;
  }
  const end = HEADROOM + leaves.length * LEAF_SIZE;
  if (filled < end) buffer.fill(ZERO_BLOCK, filled, end);
}

/** Reads `pieces`, which lie inside `leaves`, into a second buffer with the same layout as the batch's own. */
export function readAlongside(buffer: Buffer, leaves: readonly number[], pieces: readonly Piece[]): void {
  buffer.fill(0, HEADROOM, HEADROOM + leaves.length * LEAF_SIZE);
  for (const { offset, length, file, fileOffset } of pieces) {
    const at = HEADROOM + leaves.indexOf(Math.floor(offset / LEAF_SIZE)) * LEAF_SIZE + (offset % LEAF_SIZE);
    readRun(file as FileRef, buffer.subarray(at, at + length), fileOffset);
  }
}

/** The whole blocks that `runs` touch, without those that `findUnwanted` points to between two places in the buffer. */
export function selectBlocks(
  runs: readonly Placed[],
  size: number,
  findUnwanted: (from: number, to: number) => number,
): Placed[] {
  const selected: Array<{ offset: number; length: number; at: number }> = [];
  let at = 0;
  for (const run of runs) {
    const end = run.at + run.length;
    for (at = Math.max(at, run.at - (run.at % BLOCK)); at < end;) {
      const stop = findUnwanted(at, end);
      const offset = run.offset + at - run.at;
      const length = Math.min(stop - at, size - offset);
      const last = selected.at(-1);
      if (last && endOf(last) === offset) last.length += length;
      else if (length > 0) selected.push({ offset, length, at });
      at = stop < end ? stop + BLOCK : stop;
    }
  }
  return selected;
}

export function nonZeroBlocks(memory: Uint8Array, runs: readonly Placed[], size: number): Placed[] {
  const words = new Int32Array(memory.buffer, memory.byteOffset, memory.length / 4);
  return selectBlocks(runs, size, (from, to) => {
    let at = findLikelyZeros(words, from, to);
    while (at < to && !ZERO_BLOCK.equals(memory.subarray(at, at + BLOCK))) at = findLikelyZeros(words, at + BLOCK, to);
    return at;
  });
}

/** A few words settle nearly every block without a call. */
function findLikelyZeros(words: Int32Array, from: number, to: number): number {
  let word = from >>> 2;
  while (word * 4 < to && (words[word] || words[word + 1] || words[word + 6] || words[word + 333])) word += BLOCK >>> 2;
  return word * 4;
}

/** Synchronous, so that the bytes land in this core's cache. */
function readRun(file: FileRef, target: Buffer, position: number): void {
  for (let done = 0; done < target.length;) {
    const count = readSync(file.fd, target, done, target.length - done, position + done);
    if (count === 0) throw changedError(file.path);
    done += count;
  }
}
