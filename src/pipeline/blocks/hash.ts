// What a block is known by. A guest chooses the content, so the hash is keyed: without the key it cannot look for two
// blocks that collide. Among a billion blocks, 96 bits collide by chance less than once in a hundred billion.
import { randomBytes } from "node:crypto";
import type { Extent } from "../../disk/extents.js";
import { BLOCK, LEAF_SIZE } from "../../disk/units.js";
import { HEADROOM, type Placed } from "../batch.js";
import { blake3 } from "../blake3.js";
import type { MemoUse } from "./memo.js";

export const KEY_BYTES = 32;
export const HASH_BYTES = 12;
export const HASH_WORDS = 3;
const HASH_CHARACTERS = 16;

/** The hashes of blocks, one after another. */
export type Hashes = Uint32Array;

export function newBlockKey(): Buffer {
  return randomBytes(KEY_BYTES);
}

export function blockCount(data: readonly Extent[]): number {
  return data.reduce((count, { length }) => count + Math.ceil(length / BLOCK), 0);
}

/**
 * In base64, which joins without padding. A disk's last block counts with the zeros that follow it in `memory`.
 * `leafHashes` has those of the batch's leaves, by which `memo` knows the full ones.
 */
export function hashEachBlock(
  key: Uint8Array,
  memory: Uint8Array,
  data: readonly Placed[],
  memo: MemoUse | null,
  leafHashes: readonly string[],
): string {
  const [keyWords, words] = [wordsOf(new Uint8Array(key)), wordsOf(memory)];
  let text = "";
  for (const run of data) {
    for (let at = run.at, end = at + run.length; at < end;) {
      const index = Math.floor((at - HEADROOM) / LEAF_SIZE);
      const [from, to] = [at, Math.min(end, HEADROOM + (index + 1) * LEAF_SIZE)];
      const compute = (): string => hashRange(keyWords, words, from, to);
      const leaf = leafHashes[index];
      text += memo && leaf && to - from === LEAF_SIZE ? memo.hashesOf(leaf, compute) : compute();
      at = to;
    }
  }
  return text;
}

/** The key is laid over a block's start for a moment. Put before it, it would make the input a fifth slower to hash. */
function hashRange(key: Int32Array, words: Int32Array, from: number, to: number): string {
  const { buffer, byteOffset } = words;
  let text = "";
  for (let at = from; at < to; at += BLOCK) {
    toggle(key, words, at >>> 2);
    text += blake3(new Uint8Array(buffer, byteOffset + at, BLOCK)).slice(0, HASH_CHARACTERS);
    toggle(key, words, at >>> 2);
  }
  return text;
}

function toggle(key: Int32Array, words: Int32Array, first: number): void {
  for (let index = 0; index < key.length; index++) (words[first + index] as number) ^= key[index] as number;
}

function wordsOf(bytes: Uint8Array): Int32Array {
  return new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
}

export function bytesOfHashes(hashes: Hashes): Buffer {
  return Buffer.from(hashes.buffer, hashes.byteOffset, hashes.byteLength);
}

/** A copy, since `bytes` may not be aligned. */
export function hashesFrom(bytes: Uint8Array): Hashes {
  if (bytes.length % HASH_BYTES !== 0) throw new RangeError("a list of hashes ends inside one");
  return new Uint32Array(new Uint8Array(bytes).buffer);
}
