// A pack is a head, the hash of each block, and then zstd frames that stand alone, each of whole blocks. The head and the
// hashes make one skippable frame, so `zstd -d` gives a pack's blocks.
import { randomBytes } from "node:crypto";
import { BLOCK } from "../../disk/units.js";
import { blake3 } from "../../pipeline/blake3.js";
import { HASH_BYTES, KEY_BYTES } from "../../pipeline/blocks/hash.js";

export const FRAME_BLOCKS = 1024;
/** What does not compress grows a little. */
export const MAX_FRAME_BYTES: number = (FRAME_BLOCKS + 1) * BLOCK;
export const MAX_FRAMES = 64;
export const MAX_PACK_BLOCKS: number = MAX_FRAMES * FRAME_BLOCKS;
export const MAX_PACK_BYTES: number = 64 << 20;

const SKIPPABLE_MAGIC = 0x184d2a5a;
const SIGNATURE = "msbsnap-pack";
const VERSION = 1;
const CHECK_BYTES = 12;
/** Numbers are little-endian. After the table of frames comes a check of the head itself. */
const AT = { skipped: 4, signature: 8, version: 20, frames: 22, key: 24, nonce: 56, hashesCheck: 72, table: 84 };
/** A frame's blocks, its bytes, and their check. */
const ROW_BYTES = 8 + CHECK_BYTES;

export const MAX_HEAD_BYTES: number = headBytes(MAX_FRAMES);

export interface FrameSummary {
  readonly blocks: number;
  readonly length: number;
  readonly check: string;
}

export interface Frame extends FrameSummary {
  /** Its first block among the pack's, and its first byte. */
  readonly first: number;
  readonly offset: number;
}

export interface PackHead {
  /** The key of its block hashes, in hex. */
  readonly blockKey: string;
  readonly blocks: number;
  readonly hashes: Pick<Frame, "offset" | "length" | "check">;
  readonly frames: readonly Frame[];
}

/** The first 96 bits of their BLAKE3, so that a part of a pack can be checked without the rest. */
export function checkOf(bytes: Uint8Array): string {
  return blake3(bytes).slice(0, (CHECK_BYTES / 3) * 4);
}

export function encodeHead(blockKey: string, frames: readonly FrameSummary[], hashes: Uint8Array): Buffer {
  const head = Buffer.alloc(headBytes(frames.length));
  head.writeUInt32LE(SKIPPABLE_MAGIC);
  head.writeUInt32LE(head.length + hashes.length - AT.signature, AT.skipped);
  head.write(SIGNATURE, AT.signature);
  head.writeUInt16LE(VERSION, AT.version);
  head.writeUInt16LE(frames.length, AT.frames);
  head.write(blockKey, AT.key, "hex");
  randomBytes(AT.hashesCheck - AT.nonce).copy(head, AT.nonce);
  head.write(checkOf(hashes), AT.hashesCheck, "base64url");
  frames.forEach(({ blocks, length, check }, index) => {
    const row = AT.table + index * ROW_BYTES;
    head.writeUInt32LE(blocks, row);
    head.writeUInt32LE(length, row + 4);
    head.write(check, row + 8, "base64url");
  });
  head.write(checkOf(head.subarray(0, -CHECK_BYTES)), head.length - CHECK_BYTES, "base64url");
  return head;
}

/** `start` is the beginning of a blob of `size` bytes. Null if that is no pack of this version, and a RangeError for damage. */
export function parseHead(start: Buffer, size: number): PackHead | null {
  if (start.length < AT.table || start.toString("latin1", AT.signature, AT.version) !== SIGNATURE) return null;
  if (start.readUInt16LE(AT.version) !== VERSION) return null;
  const count = start.readUInt16LE(AT.frames);
  const end = headBytes(count);
  const checkAt = (at: number): string => start.toString("base64url", at, at + CHECK_BYTES);
  if (count > MAX_FRAMES || checkAt(end - CHECK_BYTES) !== checkOf(start.subarray(0, end - CHECK_BYTES)))
    throw new RangeError("its head fails its check");

  const rows = Array.from({ length: count }, (_, index) => AT.table + index * ROW_BYTES);
  const blocks = rows.reduce((sum, row) => sum + start.readUInt32LE(row), 0);
  const hashes = { offset: end, length: blocks * HASH_BYTES, check: checkAt(AT.hashesCheck) };
  let [first, offset] = [0, end + hashes.length];
  const frames = rows.map((row) => {
    const frame = {
      first,
      offset,
      blocks: start.readUInt32LE(row),
      length: start.readUInt32LE(row + 4),
      check: checkAt(row + 8),
    };
    if (frame.blocks === 0 || frame.blocks > FRAME_BLOCKS || frame.length > MAX_FRAME_BYTES)
      throw new RangeError("a frame is empty or too large");
    [first, offset] = [first + frame.blocks, offset + frame.length];
    return frame;
  });
  if (offset !== size) throw new RangeError(`its frames end at ${offset} bytes, not at ${size}`);
  return { blockKey: start.toString("hex", AT.key, AT.key + KEY_BYTES), blocks, hashes, frames };
}

function headBytes(frames: number): number {
  return AT.table + frames * ROW_BYTES + CHECK_BYTES;
}
