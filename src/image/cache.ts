// msb's image cache. Files are named here relative to it, as they are under `images/` in an archive.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as v from "valibot";
import { hexOf, sha256Of } from "../artifact/digest.js";
import type { Descriptor } from "../artifact/descriptor.js";
import { Sha256 } from "../artifact/schemas.js";
import { visibleIn } from "../os/folder.js";
import { ImageNotFoundError, InvalidArgumentError } from "../errors.js";
import { parseJson, validated } from "../json.js";
import type { Home } from "../msb/home.js";

export interface Image {
  readonly manifestDigest: string;
  /** The bytes of its file in `manifests/`. */
  readonly metadata: Buffer;
  /** The OCI configuration, as JSON. */
  readonly rawConfig: string;
  /** The merged metadata and then the layers, in the order in which the VMDK chains them. */
  readonly objects: readonly string[];
  readonly vmdk: string;
}

const MetadataSchema = v.object({
  manifest_digest: Sha256,
  config_digest: Sha256,
  raw_manifest_json: v.string(),
  raw_config_json: v.string(),
  layers: v.array(v.object({ diff_id: Sha256 })),
});

/** Throws a `SyntaxError` unless the metadata is what its manifest digest pins. */
export function parseImage(metadata: Buffer): Image {
  const image = validated(MetadataSchema, parseJson(metadata));
  const diffIds = image.layers.map((layer) => layer.diff_id);
  const manifest = validated(v.object({ config: v.object({ digest: Sha256 }) }), JSON.parse(image.raw_manifest_json));
  const config = validated(
    v.object({ rootfs: v.object({ diff_ids: v.array(Sha256) }) }),
    JSON.parse(image.raw_config_json),
  );
  if (sha256Of(image.raw_manifest_json) !== image.manifest_digest)
    throw new SyntaxError("the manifest does not have its digest");
  if (sha256Of(image.raw_config_json) !== manifest.config.digest)
    throw new SyntaxError("the configuration does not have its digest");
  if (config.rootfs.diff_ids.join() !== diffIds.join())
    throw new SyntaxError("the layers are not those of the configuration");
  const named = (folder: string, digest: string, extension: string): string =>
    `${folder}/sha256_${hexOf(digest)}.${extension}`;
  return {
    manifestDigest: image.manifest_digest,
    metadata,
    rawConfig: image.raw_config_json,
    objects: [named("fsmeta", image.manifest_digest, "erofs"), ...diffIds.map((id) => named("layers", id, "erofs"))],
    vmdk: named("vmdk", image.manifest_digest, "vmdk"),
  };
}

/** Where the cache keeps the metadata of what `reference` points to now. */
export function metadataFile(reference: string): string {
  return `manifests/${hexOf(sha256Of(normalised(reference)))}.json`;
}

/** What `reference` points to in the cache now. */
export function imageByReference(home: Home, reference: string): Image | null {
  return readImage(join(home.cache, metadataFile(reference)));
}

/** The images that have metadata, by manifest digest. A tag can move, so this is how a snapshot finds its own. */
export function knownImages(home: Home): Map<string, Image> {
  const images = visibleIn(join(home.cache, "manifests")).flatMap(
    (path) => (path.endsWith(".json") && readImage(path)) || [],
  );
  return new Map(images.map((image) => [image.manifestDigest, image]));
}

/** Reads `REF@sha256:…`, or finds the digest of a plain `REF` in the cache. */
export function resolveImage(home: Home, reference: string): Descriptor["image"] {
  const [, ref, digest] = /^([^\s@]+)(?:@(sha256:[0-9a-f]{64}))?$/.exec(reference) ?? [];
  if (!ref)
    throw new InvalidArgumentError(
      `${JSON.stringify(reference)} is not an image reference`,
      "Give REF, or REF@sha256: and 64 hex digits.",
    );
  const manifestDigest = digest ?? imageByReference(home, ref)?.manifestDigest;
  if (manifestDigest) return { ref, manifestDigest };
  throw new ImageNotFoundError(
    `The image ${ref} is not in ${home.cache}`,
    `Get it with msb, or give its digest: ${ref}@sha256:….`,
  );
}

/** The same repository, at a digest in place of a tag. */
export function pinned(reference: string, digest: string): string {
  return `${reference.replace(/(:[^:/@]+)?(@.*)?$/, "")}@${digest}`;
}

/** `alpine` is `docker.io/library/alpine:latest`. */
export function normalised(reference: string): string {
  const [, host = "docker.io", rest = ""] = /^(?:(localhost|[^/]*[.:][^/]*)\/)?(.*)$/s.exec(reference) ?? [];
  const registry = host === "index.docker.io" ? "docker.io" : host;
  const repository = registry === "docker.io" && !rest.includes("/") ? `library/${rest}` : rest;
  return `${registry}/${repository}${/[:@]/.test(rest) ? "" : ":latest"}`;
}

/** Metadata that is broken counts as absent, since msb could not boot from it either. */
export function readImage(path: string): Image | null {
  try {
    return existsSync(path) ? parseImage(readFileSync(path)) : null;
  } catch (error) {
    if (error instanceof SyntaxError) return null;
    throw error;
  }
}
