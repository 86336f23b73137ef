// What a block is known by. A guest chooses the content, so the hash is keyed: without the key it cannot look for two
// blocks that collide. Among a billion blocks, 96 bits collide by chance less than once in a hundred billion.
import { randomBytes } from "node:crypto";
import type { Extent } from "../../disk/extents.js";
import { BLOCK } from "../../disk/units.js";
import type { Placed } from "../batch.js";
import { blake3After } from "../blake3.js";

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

/** In base64, which joins without padding. A disk's last block counts with the zeros that follow it in `memory`. */
export function hashEachBlock(key: Uint8Array, memory: Uint8Array, data: readonly Placed[]): string {
  let text = "";
  for (const run of data) {
    for (let at = run.at; at < run.at + run.length; at += BLOCK)
      text += blake3After(key, memory, at, BLOCK).slice(0, HASH_CHARACTERS);
  }
  return text;
}

export function bytesOfHashes(hashes: Hashes): Buffer {
  return Buffer.from(hashes.buffer, hashes.byteOffset, hashes.byteLength);
}

/** A copy, since `bytes` may not be aligned. */
export function hashesFrom(bytes: Uint8Array): Hashes {
  if (bytes.length % HASH_BYTES !== 0) throw new RangeError("a list of hashes ends inside one");
  return new Uint32Array(new Uint8Array(bytes).buffer);
}
