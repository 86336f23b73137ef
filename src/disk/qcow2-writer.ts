// Lays out a qcow2 layer. Its tables come first and are built in memory; its data stays where it is, as pieces.
import { type Disk, type Piece, restrict } from "./disk.js";
import { endOf, type Extent, roundedOut, subtract, totalLength } from "./extents.js";
import type { LayerFile } from "./layers.js";
import { HEADER_BYTES, MAGIC, MAX_L1_BYTES, MAX_RUNS } from "./qcow2.js";
import { BLOCK } from "./units.js";

/** What msb writes. A guest reads through fewer tables, but one changed block costs sixteen. */
const LARGE_CLUSTER = 65536;
/** Large clusters are worth this much more data. */
const TOLERATED_GROWTH = 1.125;
const BACKING_FORMAT_EXTENSION = 0xe2792aca;
const SIXTEEN_BIT_REFCOUNTS = 4;
/** The top bit of a table's entry: the cluster has one reference. */
const SOLE_REFERENCE = 0x80000000;
const READS_AS_ZEROS = 1;

export interface Backing extends Pick<LayerFile, "format"> {
  readonly name: string;
}

/** A file that is yet to be written. Its one piece with no file is `tables`. */
export interface Qcow2Plan {
  readonly tables: Buffer;
  readonly content: Disk;
}

/** The whole clusters that a layer replaces. */
interface Clusters {
  readonly size: number;
  readonly stored: readonly Extent[];
  readonly zeroed: readonly Extent[];
}

/** The layer that shows `disk` over a backing that differs from it only at `changed`. Null if it would be past our limits. */
export function planQcow2(disk: Disk, changed: readonly Extent[], backing: Backing): Qcow2Plan | null {
  const [small, large] = [BLOCK, LARGE_CLUSTER].map((size) => clustersOf(disk, changed, size)) as [Clusters, Clusters];
  const isDense = costOf(large) <= costOf(small) * TOLERATED_GROWTH;
  const chosen = (isDense ? [large, small] : [small, large]).find(
    ({ size, stored, zeroed }) =>
      stored.length + zeroed.length <= MAX_RUNS && Math.ceil(disk.size / spanOfTable(size)) * 8 <= MAX_L1_BYTES,
  );
  return chosen ? layOut(disk, chosen, backing) : null;
}

function clustersOf(disk: Disk, changed: readonly Extent[], size: number): Clusters {
  const replaced = roundedOut(changed, size);
  const stored = roundedOut(restrict(disk, replaced).pieces, size);
  return { size, stored, zeroed: subtract(replaced, stored) };
}

function costOf({ size, stored, zeroed }: Clusters): number {
  return totalLength(stored) + tablesUnder([...stored, ...zeroed], size).length * size;
}

function layOut(disk: Disk, { size, stored, zeroed }: Clusters, backing: Backing): Qcow2Plan {
  const clustersFor = (bytes: number): number => Math.ceil(bytes / size);
  const span = spanOfTable(size);
  const l1Entries = Math.ceil(disk.size / span);
  const l2Tables = tablesUnder([...stored, ...zeroed], size);
  const l2At = size * (1 + clustersFor(l1Entries * 8));
  const refTableAt = l2At + l2Tables.length * size;

  // The reference counts count their own clusters too.
  let [refBlocks, refTableClusters, dataAt, fileSize] = [0, 0, 0, 0];
  do {
    refBlocks = Math.max(1, clustersFor((fileSize / size) * 2));
    refTableClusters = clustersFor(refBlocks * 8);
    dataAt = refTableAt + (refTableClusters + refBlocks) * size;
    fileSize = dataAt + totalLength(stored);
  } while ((fileSize / size) * 2 > refBlocks * size);

  const tables = Buffer.alloc(dataAt);
  writeHeader(tables, { size, diskSize: disk.size, l1Entries, refTableAt, refTableClusters }, backing);
  const refBlocksAt = refTableAt + refTableClusters * size;
  for (let block = 0; block < refBlocks; block++)
    writeOffset(tables, refTableAt + block * 8, refBlocksAt + block * size);
  tables.fill(Uint8Array.of(0, 1), refBlocksAt, refBlocksAt + (fileSize / size) * 2);

  const placeOf = new Map(l2Tables.map((table, index) => [table, l2At + index * size]));
  for (const [table, at] of placeOf) writeOffset(tables, size + table * 8, at, SOLE_REFERENCE);
  const entryOf = (offset: number): number =>
    (placeOf.get(Math.floor(offset / span)) as number) + ((offset % span) / size) * 8;
  for (const run of zeroed)
    for (let offset = run.offset; offset < endOf(run); offset += size) tables[entryOf(offset) + 7] = READS_AS_ZEROS;

  const pieces: Piece[] = [{ offset: 0, length: dataAt, file: null, fileOffset: 0 }];
  let next = dataAt;
  for (const run of stored) {
    for (let done = 0; done < run.length; done += size)
      writeOffset(tables, entryOf(run.offset + done), next + done, SOLE_REFERENCE);
    for (const piece of restrict(disk, [run]).pieces)
      pieces.push({ ...piece, offset: next + piece.offset - run.offset });
    next += run.length;
  }
  return { tables, content: { size: fileSize, pieces } };
}

function writeHeader(
  header: Buffer,
  layout: Record<"size" | "diskSize" | "l1Entries" | "refTableAt" | "refTableClusters", number>,
  backing: Backing,
): void {
  // After the header: the backing's format in 16 bytes, 8 zeros that end the extensions, then the backing's name.
  const nameAt = HEADER_BYTES + 24;
  header.writeUInt32BE(MAGIC, 0);
  header.writeUInt32BE(3, 4);
  writeOffset(header, 8, nameAt);
  header.writeUInt32BE(header.write(backing.name, nameAt), 16);
  header.writeUInt32BE(Math.log2(layout.size), 20);
  writeOffset(header, 24, layout.diskSize);
  header.writeUInt32BE(layout.l1Entries, 36);
  writeOffset(header, 40, layout.size);
  writeOffset(header, 48, layout.refTableAt);
  header.writeUInt32BE(layout.refTableClusters, 56);
  header.writeUInt32BE(SIXTEEN_BIT_REFCOUNTS, 96);
  header.writeUInt32BE(HEADER_BYTES, 100);
  header.writeUInt32BE(BACKING_FORMAT_EXTENSION, HEADER_BYTES);
  header.writeUInt32BE(header.write(backing.format, HEADER_BYTES + 8), HEADER_BYTES + 4);
}

function writeOffset(tables: Buffer, at: number, offset: number, flags = 0): void {
  tables.writeUInt32BE(flags + Math.floor(offset / 2 ** 32), at);
  tables.writeUInt32BE(offset % 2 ** 32, at + 4);
}

/** How much of the disk one L2 table maps. */
function spanOfTable(clusterSize: number): number {
  return (clusterSize / 8) * clusterSize;
}

/** The numbers of the L2 tables that map `runs`, in order. */
function tablesUnder(runs: readonly Extent[], clusterSize: number): number[] {
  const span = spanOfTable(clusterSize);
  const tables = new Set<number>();
  for (const run of runs)
    for (let table = Math.floor(run.offset / span); table * span < endOf(run); table++) tables.add(table);
  return [...tables].toSorted((a, b) => a - b);
}
