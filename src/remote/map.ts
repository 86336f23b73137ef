// A snapshot's map is one zstd frame of sections, each after its length in four bytes: random bytes, the image's
// metadata, and the runs of each large file and then of each file of the image.
import { randomBytes } from "node:crypto";
import { FrameCompressor, FrameDecompressor } from "../archive/frames.js";
import { ZstdError } from "../archive/libzstd.js";
import { sha256Of } from "../artifact/digest.js";
import { BLOCK } from "../disk/units.js";
import { decodeRuns, encodeRuns } from "../pipeline/blocks/runs.js";
import { damagedBlob, readBlob } from "./objects.js";
import { type FileMap, type Pack, PackList, Usage } from "./places.js";
import type { PackedRecord, RecordFields } from "./record.js";
import type { Storage } from "./storage/storage.js";

const COMPRESSION = { compressionLevel: 9 };
const NONCE_BYTES = 16;
const LENGTH_BYTES = 4;

export interface SnapshotMap {
  readonly files: readonly FileMap[];
  readonly image: ImageMap | null;
}

export interface ImageMap {
  readonly metadata: Buffer;
  readonly files: readonly FileMap[];
}

export interface EncodedMap {
  readonly bytes: Buffer;
  /** Those that the snapshot's own files need, apart from its image. */
  readonly ownPacks: readonly Pack[];
  readonly fields: Pick<RecordFields, "packs" | "map" | "data_bytes" | "stored_bytes">;
}

export function allFilesOf({ files, image }: SnapshotMap): FileMap[] {
  return [...files, ...(image?.files ?? [])];
}

export function encodeMap(map: SnapshotMap): EncodedMap {
  const list = new PackList();
  const files = map.files.map((file) => list.adopt(file));
  const ownPacks = [...list.packs];
  for (const file of map.image?.files ?? []) files.push(list.adopt(file));
  const sections = [
    randomBytes(NONCE_BYTES),
    map.image?.metadata ?? Buffer.alloc(0),
    ...files.map(({ runs }) => encodeRuns(runs)),
  ];
  const plain = Buffer.concat(sections.flatMap((section) => [lengthOf(section), section]));
  const bytes = withContext((done) => new FrameCompressor(COMPRESSION, done).compress(plain));
  const blocks = map.files.reduce((sum, { runs }) => sum + runs.blocks, 0);
  return {
    bytes,
    ownPacks,
    fields: {
      packs: list.packs.map(({ digest, size, blocks: count }) => ({ digest, size, blocks: count })),
      map: { digest: sha256Of(bytes), size: bytes.length, plain_size: plain.length },
      data_bytes: blocks * BLOCK,
      stored_bytes: bytes.length + new Usage().add(files),
    },
  };
}

export async function readImageMap(storage: Storage, record: PackedRecord): Promise<ImageMap | null> {
  return (await readMap(storage, record, record.files.length)).image;
}

/** The first `skipped` files are left out. */
export async function readMap(storage: Storage, record: PackedRecord, skipped = 0): Promise<SnapshotMap> {
  const bytes = await readBlob(storage, record.map);
  try {
    const plain = Buffer.allocUnsafe(record.map.plain_size);
    withContext((done) => new FrameDecompressor(done).decompress(bytes, plain));
    const [, metadata, ...lists] = sectionsOf(plain);
    const sizes = [...record.files, ...(record.image?.files ?? [])].map(({ size }) => size);
    if (!metadata || lists.length !== sizes.length) throw new RangeError("it maps other files than its record has");
    const places = new PackList(record.packs);
    const files = sizes.slice(skipped).map((size, index) => {
      const limits = { blocks: Math.ceil(size / BLOCK), places: places.size };
      return { runs: decodeRuns(lists[skipped + index] as Buffer, limits), places };
    });
    const imageFiles = files.splice(record.files.length - skipped);
    return { files, image: record.image && { metadata: Buffer.from(metadata), files: imageFiles } };
  } catch (error) {
    throw error instanceof RangeError || error instanceof ZstdError
      ? damagedBlob(storage, record.map, error.message)
      : error;
  }
}

function lengthOf(section: Buffer): Buffer {
  const bytes = Buffer.alloc(LENGTH_BYTES);
  bytes.writeUInt32LE(section.length);
  return bytes;
}

function* sectionsOf(plain: Buffer): Generator<Buffer> {
  for (let at = 0; at < plain.length;) {
    const end = at + LENGTH_BYTES + plain.readUInt32LE(at);
    if (end > plain.length) throw new RangeError("a section is cut short");
    yield plain.subarray(at + LENGTH_BYTES, end);
    at = end;
  }
}

function withContext<Result>(work: (done: AbortSignal) => Result): Result {
  const lifetime = new AbortController();
  try {
    return work(lifetime.signal);
  } finally {
    lifetime.abort(null);
  }
}
