import { SnapshotIntegrityError, UnsupportedError, LimitExceededError } from "../errors.js";
import { type Disk, type FileRef, overlay, type Piece, readFully } from "./disk.js";
import { appendExtent, endOf, type Extent } from "./extents.js";

export const MAGIC = 0x514649fb;
export const HEADER_BYTES = 104;
export const MAX_L1_BYTES: number = 32 << 20;
export const MAX_RUNS: number = 1 << 18;
/** Lazy refcounts that are out of date, which reading does not use. */
const DIRTY_FEATURE = 1n;
const CORRUPT_FEATURE = 2n;
const UNREAD_FEATURES = [
  [4n, "with an external data file"],
  [8n, "compression with zstd"],
  [16n, "subclusters (extended_l2)"],
] as const;

export interface Qcow2File {
  readonly file: FileRef;
  /** The file's length, not the disk's. */
  readonly size: number;
}

interface Header {
  readonly cluster: number;
  readonly diskSize: number;
  readonly l1Offset: number;
  readonly l1Entries: number;
  readonly backingOffset: number;
  readonly backingLength: number;
}

/** The disk that a qcow2 file shows over `lower`. The backing path in its header is never opened. */
export async function applyQcow2(image: Qcow2File, lower: Disk | null, signal?: AbortSignal): Promise<Disk> {
  const { cluster, diskSize, l1Offset, l1Entries, backingOffset } = await readHeader(image);
  if (backingOffset !== 0 && !lower) throw damaged(image, "it needs a backing file, and has no layer below it");
  const perTable = cluster / 8;
  const tables = Math.ceil(diskSize / cluster / perTable);
  if (tables > l1Entries || tables * 8 > MAX_L1_BYTES) throw damaged(image, "its L1 table does not fit the disk");

  const l1 = await readPart(image, l1Offset, tables * 8);
  const seenTables = new Set<number>();
  const pieces: Piece[] = [];
  const covered: Extent[] = [];
  for (let table = 0; table < tables; table++) {
    const tableOffset = offsetIn(l1, table);
    if (tableOffset === 0) continue;
    signal?.throwIfAborted();
    if (tableOffset % cluster || seenTables.has(tableOffset)) throw damaged(image, "an L2 table is misplaced");
    seenTables.add(tableOffset);
    const l2 = await readPart(image, tableOffset, cluster);
    const halves = new Int32Array(l2.buffer, l2.byteOffset, perTable * 2);

    for (
      let entry = 0, offset = table * perTable * cluster;
      entry < perTable && offset < diskSize;
      entry++, offset += cluster
    ) {
      // Most entries are empty, and a short-lived process pays dearly for each call.
      if (halves[entry * 2] === 0 && halves[entry * 2 + 1] === 0) continue;
      if (l2.readUInt8(entry * 8) & 0x40) throw unsupported(image, "compressed clusters");
      const readsAsZeros = (l2.readUInt8(entry * 8 + 7) & 1) === 1;
      const fileOffset = offsetIn(l2, entry);
      if (!readsAsZeros && fileOffset === 0) continue;
      const length = Math.min(cluster, diskSize - offset);
      appendExtent(covered, offset, length);
      if (readsAsZeros) continue;
      if (fileOffset % cluster || fileOffset >= image.size) throw damaged(image, "a cluster lies outside the file");
      // A writer may leave the end of the file's last cluster unwritten.
      appendPiece(pieces, { offset, length: Math.min(length, image.size - fileOffset), file: image.file, fileOffset });
    }
    if (Math.max(pieces.length, covered.length) > MAX_RUNS) {
      throw new LimitExceededError(
        `${image.file.path} has over ${MAX_RUNS} runs of clusters`,
        "Compact the disk with msb, or convert it with `qemu-img convert -O raw`.",
      );
    }
  }
  return overlay(lower ?? { size: 0, pieces: [] }, { size: diskSize, pieces }, covered);
}

/** The backing path in the header, for comparing with names that are known by other means. */
export async function backingName(image: Qcow2File): Promise<string | null> {
  const { backingOffset, backingLength } = await readHeader(image);
  return backingOffset === 0 ? null : (await readPart(image, backingOffset, Math.min(backingLength, 1023))).toString();
}

async function readHeader(image: Qcow2File): Promise<Header> {
  const header = await readPart(image, 0, HEADER_BYTES);
  if (header.readUInt32BE(0) !== MAGIC) throw damaged(image, "it has no qcow2 header");
  const [version, clusterBits] = [header.readUInt32BE(4), header.readUInt32BE(20)];
  if (version !== 2 && version !== 3) throw unsupported(image, `version ${version}`);
  if (header.readUInt32BE(32) !== 0) throw unsupported(image, "encryption");
  const features = version === 3 ? header.readBigUInt64BE(72) & ~DIRTY_FEATURE : 0n;
  if (features & CORRUPT_FEATURE) throw damaged(image, "its writer marked it as corrupt");
  if (features !== 0n)
    throw unsupported(image, UNREAD_FEATURES.find(([bit]) => features & bit)?.[1] ?? "incompatible features");
  if (clusterBits < 9 || clusterBits > 21) throw damaged(image, "its cluster size is impossible");
  const number = (at: number): number => Number(header.readBigUInt64BE(at));
  return {
    cluster: 2 ** clusterBits,
    diskSize: number(24),
    l1Offset: number(40),
    l1Entries: header.readUInt32BE(36),
    backingOffset: number(8),
    backingLength: header.readUInt32BE(16),
  };
}

async function readPart(image: Qcow2File, offset: number, length: number): Promise<Buffer> {
  if (offset + length > image.size) throw damaged(image, "it is cut short");
  const part = Buffer.alloc(length);
  await readFully(image.file, part, offset);
  return part;
}

/** Bits 9 to 55 of a table's entry. */
function offsetIn(table: Buffer, entry: number): number {
  return (table.readUInt32BE(entry * 8) & 0xffffff) * 2 ** 32 + (table.readUInt32BE(entry * 8 + 4) >>> 9) * 512;
}

function appendPiece(pieces: Piece[], piece: Piece): void {
  const last = pieces.at(-1);
  const continues = last && endOf(last) === piece.offset && last.fileOffset + last.length === piece.fileOffset;
  if (continues) pieces[pieces.length - 1] = { ...last, length: last.length + piece.length };
  else pieces.push(piece);
}

function damaged(image: Qcow2File, why: string): SnapshotIntegrityError {
  return new SnapshotIntegrityError(
    `${image.file.path} is a damaged qcow2 layer: ${why}`,
    "Restore it from another copy.",
  );
}

function unsupported(image: Qcow2File, what: string): UnsupportedError {
  return new UnsupportedError(
    `${image.file.path} uses qcow2 ${what}`,
    "Convert it with `qemu-img convert -O raw`, and give the result to --from-disk.",
  );
}
