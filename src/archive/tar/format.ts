// What reading and writing GNU tar share: the layout of old-GNU sparse maps, which no tar library handles.
import { isFinderFile } from "../../artifact/file-names.js";
import type { Disk, Piece } from "../../disk/disk.js";
import { endOf, type Extent } from "../../disk/extents.js";

export const TAR_BLOCK = 512;
export const MAX_SPARSE_RUNS = 300_000;
export const NUMBER_BYTES = 12;

export const REAL_SIZE_AT = 483;
/** Where the slots of a sparse map lie. The byte after them says whether another block of slots follows. */
export const HEADER_SLOTS = { at: 386, count: 4 } as const;
export const EXTENSION_SLOTS = { at: 0, count: 21 } as const;

/** A file in an archive. */
export interface Member {
  readonly path: string;
  readonly size: number;
  /** The offset and length of each stored run, flat so that a long map crosses threads quickly. */
  readonly map: Float64Array;
}

export function memberOf(path: string, size: number, extents: readonly Extent[]): Member {
  const map = new Float64Array(extents.length * 2);
  extents.forEach(({ offset, length }, index) => {
    map[index * 2] = offset;
    map[index * 2 + 1] = length;
  });
  return { path, size, map };
}

export function denseMember(path: string, size: number): Member {
  return memberOf(path, size, size > 0 ? [{ offset: 0, length: size }] : []);
}

/** The member as a disk whose pieces come from the archive's stream. */
export function diskOf({ map, size }: Member): Disk {
  const pieces: Piece[] = [];
  for (let index = 0; index < map.length; index += 2) {
    pieces.push({ offset: map[index] as number, length: map[index + 1] as number, file: null, fileOffset: 0 });
  }
  return { size, pieces };
}

export function storedSizeOf({ map }: Member): number {
  return map.reduce((sum, value, index) => sum + (index % 2) * value, 0);
}

/** The map as msb writes and hashes it: empty for a file with no holes, and closed by an empty run after a final hole. */
export function slotsOf(member: Member): Float64Array {
  if (storedSizeOf(member) === member.size) return new Float64Array(0);
  const { map, size } = member;
  if (endOf({ offset: map.at(-2) ?? 0, length: map.at(-1) ?? 0 }) === size) return map;
  const closed = new Float64Array(map.length + 2);
  closed.set(map);
  closed[map.length] = size;
  return closed;
}

/** What macOS adds to an archive. */
export function isMacLitter(path: string): boolean {
  return path.split("/").some((part) => isFinderFile(part) || part === "__MACOSX");
}

export function paddingAfter(size: number): number {
  return (TAR_BLOCK - (size % TAR_BLOCK)) % TAR_BLOCK;
}

/** Octal, or base-256 from 8 GiB on. */
export function writeNumber(block: Buffer, at: number, value: number): void {
  if (value < 8 ** 11) {
    block.write(value.toString(8).padStart(11, "0"), at, "latin1");
  } else {
    block[at] = 0x80;
    block.writeBigUInt64BE(BigInt(value), at + 4);
  }
}

/** NaN for a field that holds no number. */
export function readNumber(block: Buffer, at: number): number {
  if (block.readUInt32BE(at) === 0x80000000) return Number(block.readBigUInt64BE(at + 4));
  const text = block
    .toString("latin1", at, at + NUMBER_BYTES)
    .replaceAll("\0", " ")
    .trim();
  return /^[0-7]+$/.test(text) ? Number.parseInt(text, 8) : Number.NaN;
}
