// A snapshot on a remote of layout 2: one record, which names every blob that a pull of it needs.
import * as v from "valibot";
import { type Descriptor, filesOf } from "../artifact/descriptor.js";
import { sha256Of } from "../artifact/digest.js";
import { DESCRIPTOR_FILE } from "../artifact/file-names.js";
import { withSideFiles } from "../artifact/formats/formats.js";
import { parseDescriptor } from "../artifact/parse.js";
import { Blake3, Sha256, Size } from "../artifact/schemas.js";
import { Timestamp } from "../artifact/timestamp.js";
import { BLOCK } from "../disk/units.js";
import { validated } from "../json.js";
import { type Blob, jsonText, judging, keyOf, keyOfBlob, readJson } from "./objects.js";
import { MAX_PACK_BLOCKS, MAX_PACK_BYTES } from "./packs/format.js";
import type { BlobRef, Storage } from "./storage/storage.js";

const MAX_MAP_BYTES = 1 << 30;
const upTo = (most: number): v.GenericSchema<number> => v.pipe(Size, v.maxValue(most));
const FileSize = upTo(2 ** 32 * BLOCK);

export const BlockKey = v.pipe(v.string(), v.regex(/^[0-9a-f]{64}$/));

const RecordSchema = v.object({
  digest: Sha256,
  /** The name that it was first pushed under. */
  name: v.nullable(v.string()),
  pushed_at: Timestamp,
  /** The descriptor and what lies beside it, as names and texts. */
  small_files: v.array(v.tuple([v.string(), v.string()])),
  /** The large files, in the descriptor's order, with the Merkle roots that a descriptor need not record. */
  files: v.array(v.object({ size: FileSize, root: Blake3 })),
  /** `content` is the digest of all its bytes. Each file is there once, in the order of its metadata. */
  image: v.nullable(v.object({ content: Sha256, files: v.array(v.object({ size: FileSize, sha: Sha256 })) })),
  /** The key of the block hashes in its packs. */
  block_key: BlockKey,
  packs: v.array(v.object({ digest: Sha256, size: upTo(MAX_PACK_BYTES), blocks: upTo(MAX_PACK_BLOCKS) })),
  map: v.object({ digest: Sha256, size: upTo(MAX_MAP_BYTES), plain_size: upTo(MAX_MAP_BYTES) }),
  /** What its large files take in a home, and about what it would take on a remote of its own. */
  data_bytes: Size,
  stored_bytes: Size,
});

export type RecordFields = v.InferOutput<typeof RecordSchema>;

export interface PackedRecord extends RecordFields {
  readonly layout: 2;
  readonly descriptor: Descriptor;
  /** Of all its fields. Rot in the list of packs would otherwise have a prune delete one that is in use. */
  readonly checksum: string;
}

const Unchecked = v.looseObject({ checksum: Sha256 });

export async function readRecord(storage: Storage, digest: string): Promise<PackedRecord | null> {
  const key = keyOf("records", digest);
  const json = await readJson(storage, key, Unchecked);
  return json && recordFrom(storage, key, json, digest);
}

export function recordFrom(storage: Storage, key: string, json: object, digest: string): PackedRecord {
  return judging(storage, key, () => {
    const record = recordOfFields(validated(RecordSchema, json), `The descriptor in ${storage.location}/${key}`);
    if (record.checksum !== validated(Unchecked, json).checksum) throw new SyntaxError("it fails its checksum");
    if (record.digest !== digest || record.descriptor.digest !== digest)
      throw new SyntaxError("it describes another digest");
    const layers = filesOf(record.descriptor);
    const fits = layers.every(
      ({ fileSize }, index) => (fileSize ?? record.files[index]?.size) === record.files[index]?.size,
    );
    if (layers.length !== record.files.length || !fits) throw new SyntaxError("its files are not the descriptor's");
    return record;
  });
}

export function recordOfFields(given: RecordFields, where = "The descriptor"): PackedRecord {
  const fields = fieldsOf(given);
  const small = new Map(fields.small_files.map(([name, text]) => [name, Buffer.from(text)]));
  const descriptor = withSideFiles(
    parseDescriptor(small.get(DESCRIPTOR_FILE) ?? Buffer.alloc(0), where),
    (file, parse) => (small.has(file) ? parse(small.get(file) as Buffer) : null),
  );
  return { ...fields, layout: 2, descriptor, checksum: sha256Of(JSON.stringify(fields)) };
}

export function recordText(record: PackedRecord): string {
  return jsonText({ ...fieldsOf(record), checksum: record.checksum });
}

export function blobsOf({ map, packs }: PackedRecord): Blob[] {
  return [map, ...packs];
}

export function usesOf(record: PackedRecord): BlobRef[] {
  return blobsOf(record).map(({ digest, size }) => ({ key: keyOfBlob(digest), size }));
}

/** In the schema's order, and nothing else. */
function fieldsOf(record: RecordFields): RecordFields {
  return validated(RecordSchema, record);
}
