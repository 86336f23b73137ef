// The keys of layout 2, and the reading and writing that all of its objects share.
import type * as v from "valibot";
import { hexOf, sha256Of } from "../artifact/digest.js";
import { SnapshotIntegrityError } from "../errors.js";
import { orRefuse, parseVersioned } from "../json.js";
import { DamagedBlobError, IncompleteRemoteError, RESEND_HINT } from "./errors.js";
import { blobKey, BLOBS, type Storage, type StoredObject } from "./storage/storage.js";

export const LAYOUT_VERSION = 2;
export const LAYOUT_KEY = "layout.json";
const MAX_JSON_BYTES = 32 << 20;

/** `snapshots` and `images` are layout 1's. Both layouts keep their names in `names`. */
export type Folder = "records" | "names" | "claims" | "condemned" | "damaged" | "snapshots" | "images";

/** An immutable object, named by its SHA-256. Each holds random bytes, so a name that was deleted never comes back. */
export interface Blob {
  readonly digest: string;
  readonly size: number;
}

/** `id` is a name or a digest. */
export function keyOf(folder: Folder, id: string): string {
  return `${folder}/${folder === "names" ? id : hexOf(id)}.json`;
}

export function keyOfBlob(digest: string): string {
  return blobKey(hexOf(digest));
}

/** The JSON objects in a folder, by the id that `keyOf` takes. Other files are not ours. */
export async function listFolder(storage: Storage, folder: Folder, start = ""): Promise<Map<string, StoredObject>> {
  const found = new Map<string, StoredObject>();
  const pattern = folder === "names" ? /^([A-Za-z0-9][\w.-]*)\.json$/ : /^([0-9a-f]{64})\.json$/;
  for await (const object of storage.list(`${folder}/${start}`)) {
    const id = pattern.exec(object.key.slice(folder.length + 1))?.[1];
    if (id) found.set(folder === "names" ? id : `sha256:${id}`, object);
  }
  return found;
}

/** Their sizes, by digest. */
export async function listBlobs(storage: Storage): Promise<Map<string, number>> {
  const found = new Map<string, number>();
  for await (const { key, size } of storage.list(BLOBS)) {
    const hex = key.slice(BLOBS.length);
    if (/^[0-9a-f]{64}$/.test(hex)) found.set(`sha256:${hex}`, size);
  }
  return found;
}

export async function readJson<Schema extends v.GenericSchema>(
  storage: Storage,
  key: string,
  schema: Schema,
): Promise<v.InferOutput<Schema> | null> {
  const bytes = await storage.get(key, MAX_JSON_BYTES);
  const where = `${storage.location}/${key}`;
  return bytes && judging(storage, key, () => parseVersioned(schema, bytes, LAYOUT_VERSION, where));
}

export function jsonText(fields: object): string {
  return `${JSON.stringify({ version: LAYOUT_VERSION, ...fields })}\n`;
}

/** Reports what `parse` rejects as damage to the object at `key`. */
export function judging<Value>(storage: Storage, key: string, parse: () => Value): Value {
  return orRefuse(
    parse,
    (reason) => new SnapshotIntegrityError(`${storage.location}/${key} is damaged: ${reason}`, RESEND_HINT),
  );
}

export async function readBlob(storage: Storage, blob: Blob): Promise<Buffer> {
  const bytes = await storage.get(keyOfBlob(blob.digest), blob.size + 1);
  if (!bytes) throw missingBlob(storage, blob);
  if (sha256Of(bytes) !== blob.digest) throw damagedBlob(storage, blob, "it does not have its hash");
  return bytes;
}

export function missingBlob({ location }: Pick<Storage, "location">, { digest }: Blob): IncompleteRemoteError {
  return new IncompleteRemoteError(`${location}/${keyOfBlob(digest)} is missing`);
}

export function damagedBlob({ location }: Pick<Storage, "location">, { digest }: Blob, why: string): DamagedBlobError {
  return new DamagedBlobError(digest, `${location}/${keyOfBlob(digest)} is damaged: ${why}`);
}
