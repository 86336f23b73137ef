// A record is an OCI artifact: its config is the record, and its layers are the blobs that it uses.
import { randomUUID } from "node:crypto";
import * as v from "valibot";
import { hexOf, sha256Of } from "../../../artifact/digest.js";
import { Sha256, Size } from "../../../artifact/schemas.js";
import { type BlobRef, BLOBS } from "../storage.js";
import { parsed } from "./credentials.js";

export const MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json";
/** A registry may answer "not found" for a tag of a type that was not asked for, and it would then be overwritten. */
export const ANY_MANIFEST: string = [
  MANIFEST_TYPE,
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.docker.distribution.manifest.v2+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
].join(", ");
const RECORD_TYPE = "application/vnd.msbsnap.record.v1+json";
const BLOB_TYPE = "application/vnd.msbsnap.blob.v1";
const [KEY, REMOVED] = ["msbsnap.key", "msbsnap.removed"];
/** A record up to this size is repeated inside its manifest, which saves its reader a request. */
const INLINE_BYTES = 64 << 10;

/** What OCI has in place of no layers, or no config. */
export const EMPTY: Buffer = Buffer.from("{}");
const EMPTY_LAYER = { mediaType: "application/vnd.oci.empty.v1+json", digest: sha256Of(EMPTY), size: EMPTY.length };

const [NAMES, JSON_END] = ["names/", ".json"];
const TAG = /^\w[\w.-]{0,127}$/;

const Manifest = v.object({
  config: v.object({ mediaType: v.literal(RECORD_TYPE), digest: Sha256, size: Size, data: v.optional(v.string()) }),
  annotations: v.optional(v.record(v.string(), v.string()), {}),
});

export interface Artifact {
  /** The key that it was put under. */
  readonly key: string | undefined;
  readonly digest: string;
  readonly size: number;
  readonly inline: Buffer | null;
}

/** A snapshot's name is its tag. Any other tag begins with "_", or with "__" if its key had to be hashed. */
export function tagOf(key: string): string {
  const name = key.startsWith(NAMES) && key.endsWith(JSON_END) ? key.slice(NAMES.length, -JSON_END.length) : "";
  if (TAG.test(name) && !name.startsWith("_")) return name;
  const spelled = `_${key.replace("/", ".")}`;
  return /^[a-z]+\//.test(key) && TAG.test(spelled) ? spelled : `__${hexOf(sha256Of(Buffer.from(key)))}`;
}

/** Null where only the manifest can tell. */
export function keyOf(tag: string): string | null {
  if (!tag.startsWith("_")) return NAMES + tag + JSON_END;
  return tag.startsWith("__") ? null : tag.slice(1).replace(".", "/");
}

export function digestOfBlob(key: string): string {
  return `sha256:${key.slice(BLOBS.length)}`;
}

export function manifestFor(key: string, record: Buffer, uses: readonly BlobRef[]): Buffer {
  const sizes = new Map(uses.map((blob) => [digestOfBlob(blob.key), blob.size]));
  const layers = [...sizes].map(([digest, size]) => ({ mediaType: BLOB_TYPE, digest, size }));
  return manifestOf(record, layers, { [KEY]: key });
}

/** Stands for no record. It has a digest of its own, so deleting it takes no other tag along. */
export function tombstone(): Buffer {
  return manifestOf(EMPTY, [], { [REMOVED]: randomUUID() });
}

export function parseArtifact(bytes: Buffer): Artifact | "removed" | "foreign" {
  const manifest = parsed(Manifest, String(bytes));
  if (!manifest) return "foreign";
  if (REMOVED in manifest.annotations) return "removed";
  const { digest, size, data = "" } = manifest.config;
  const inline = Buffer.from(data, "base64");
  return { key: manifest.annotations[KEY], digest, size, inline: sha256Of(inline) === digest ? inline : null };
}

function manifestOf(record: Buffer, layers: readonly object[], annotations: Record<string, string>): Buffer {
  const data = record.length <= INLINE_BYTES ? record.toString("base64") : undefined;
  const manifest = {
    schemaVersion: 2,
    mediaType: MANIFEST_TYPE,
    config: { mediaType: RECORD_TYPE, digest: sha256Of(record), size: record.length, data },
    layers: layers.length > 0 ? layers : [EMPTY_LAYER],
    annotations,
  };
  return Buffer.from(JSON.stringify(manifest));
}
