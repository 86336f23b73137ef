// A snapshot's map is one zstd frame of sections, each after its length in four bytes: random bytes, the image's
// metadata, and the runs of each large file and then of each file of the image.
import { randomBytes } from "node:crypto";
import { FrameCompressor, FrameDecompressor } from "../archive/frames.js";
import { ZstdError } from "../archive/libzstd.js";
import { sha256Of } from "../artifact/digest.js";
import { BLOCK } from "../disk/units.js";
import { decodeRuns, encodeRuns } from "../pipeline/blocks/runs.js";
import { damagedBlob, readBlob } from "./objects.js";
import { type FileMap, PackList, Usage } from "./places.js";
import type { PackedRecord, RecordFields } from "./record.js";
import type { Storage } from "./storage/storage.js";

const LEVEL = 9;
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
  readonly fields: Pick<RecordFields, "packs" | "map" | "data_bytes" | "stored_bytes">;
}

export function allFilesOf({ files, image }: SnapshotMap): FileMap[] {
  return [...files, ...(image?.files ?? [])];
}

export function encodeMap(map: SnapshotMap): EncodedMap {
  const list = new PackList();
  const files = allFilesOf(map).map((file) => list.adopt(file));
  const sections = [
    randomBytes(NONCE_BYTES),
    map.image?.metadata ?? Buffer.alloc(0),
    ...files.map(({ runs }) => encodeRuns(runs)),
  ];
  const plain = Buffer.concat(sections.flatMap((section) => [lengthOf(section), section]));
  const bytes = withContext((done) => Buffer.from(new FrameCompressor(LEVEL, done).compress(plain)));
  let blocks = 0;
  for (const { runs } of map.files) for (const { count } of runs) blocks += count;
  return {
    bytes,
    fields: {
      packs: list.packs.map(({ digest, size, blocks: count }) => ({ digest, size, blocks: count })),
      map: { digest: sha256Of(bytes), size: bytes.length, plain_size: plain.length },
      data_bytes: blocks * BLOCK,
      stored_bytes: bytes.length + new Usage().add(files),
    },
  };
}

export async function readMap(storage: Storage, record: PackedRecord): Promise<SnapshotMap> {
  const bytes = await readBlob(storage, record.map);
  try {
    const plain = Buffer.allocUnsafe(record.map.plain_size);
    withContext((done) => new FrameDecompressor(done).decompress(bytes, plain));
    const [, metadata, ...lists] = sectionsOf(plain);
    const sizes = [...record.files, ...(record.image?.files ?? [])].map(({ size }) => size);
    if (!metadata || lists.length !== sizes.length) throw new RangeError("it maps other files than its record has");
    const places = new PackList(record.packs);
    const files = sizes.map((size, index) => {
      const runs = decodeRuns(lists[index] as Buffer, { blocks: Math.ceil(size / BLOCK), places: places.size });
      return { runs, places };
    });
    const imageFiles = files.splice(record.files.length);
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
