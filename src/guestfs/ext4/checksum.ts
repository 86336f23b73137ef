import crc32c from "crc-32/crc32c.js";

/** CRC-32C as ext4 and its journal chain it: not inverted on the way in or out. */
export function crc(seed: number, bytes: Uint8Array): number {
  return ~crc32c.buf(bytes, ~seed) >>> 0;
}

export const FIRST_SEED = 0xffffffff;

const ZEROS = Buffer.alloc(4);

/** The checksum of a structure that holds its own checksum, `width` bytes at `field`, which count as zeros. */
export function crcAround(seed: number, bytes: Buffer, field: number, width = 4): number {
  return crc(crc(crc(seed, bytes.subarray(0, field)), ZEROS.subarray(0, width)), bytes.subarray(field + width));
}

const word = Buffer.alloc(4);

/** Chains a little-endian 32-bit number. */
export function crcWord(seed: number, value: number): number {
  word.writeUInt32LE(value);
  return crc(seed, word);
}
