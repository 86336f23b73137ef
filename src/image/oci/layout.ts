// An OCI image layout as a tar stream, with the `manifest.json` that `docker load` reads beside it.
import { createHash } from "node:crypto";
import { hexOf, sha256Of } from "../../artifact/digest.js";
import { SourceChangedError } from "../../errors.js";
import { encodeHeader, padded, TAR_BLOCK } from "../../guestfs/tar/header.js";
import { type TarEntry, tarOf } from "../../guestfs/tar/stream.js";
import { normalised } from "../cache.js";

const MEDIA = "application/vnd.oci.image";

export interface Blob {
  readonly digest: string;
  readonly size: number;
}

/** Gives a layer's entries, the same each time. */
export type LayerSource = () => AsyncIterable<TarEntry>;

export interface LayerBlob extends Blob {
  readonly source: LayerSource;
  /** Whether attributes without a value were left out. */
  readonly lostXattrs: boolean;
}

/** A blob's name and length come before it, so each layer is made once to learn them, and again to write it. */
export async function measureLayer(source: LayerSource, advance: (bytes: number) => void): Promise<LayerBlob> {
  const hash = createHash("sha256");
  let [size, lostXattrs] = [0, false];
  for await (const chunk of layerTar(source, () => (lostXattrs = true))) {
    hash.update(chunk);
    size += chunk.length;
    advance(chunk.length);
  }
  return { digest: `sha256:${hash.digest("hex")}`, size, source, lostXattrs };
}

/** The start of the archive. Each layer is there once, however often the image has it. */
export async function* layerMembers(layers: readonly LayerBlob[]): AsyncGenerator<Buffer> {
  yield member("oci-layout", json({ imageLayoutVersion: "1.0.0" }));
  for (const folder of ["blobs/", "blobs/sha256/"]) yield header(folder, 0);
  for (const layer of new Map(layers.map((each) => [each.digest, each])).values()) {
    yield header(pathOf(layer), layer.size);
    let size = 0;
    for await (const chunk of layerTar(layer.source)) {
      size += chunk.length;
      yield chunk;
    }
    if (size !== layer.size) throw new SourceChangedError("A layer changed while it was being read", "Try again.");
  }
}

/** The rest of the archive, without which nothing loads it. */
export function closingMembers(
  layers: readonly Blob[],
  config: Buffer,
  tag: string,
): { bytes: Buffer; manifestDigest: string; configDigest: string } {
  const described = (kind: string, { digest, size }: Blob): object => ({ mediaType: `${MEDIA}.${kind}`, digest, size });
  const manifest = json({
    schemaVersion: 2,
    mediaType: `${MEDIA}.manifest.v1+json`,
    config: described("config.v1+json", blobOf(config)),
    layers: layers.map((layer) => described("layer.v1.tar", layer)),
  });
  const annotations = {
    "io.containerd.image.name": normalised(tag),
    "org.opencontainers.image.ref.name": tag,
  };
  const index = json({
    schemaVersion: 2,
    mediaType: `${MEDIA}.index.v1+json`,
    manifests: [{ ...described("manifest.v1+json", blobOf(manifest)), annotations }],
  });
  const forDocker = json([{ Config: pathOf(blobOf(config)), RepoTags: [tag], Layers: layers.map(pathOf) }]);
  const bytes = Buffer.concat([
    ...[config, manifest].map((content) => member(pathOf(blobOf(content)), content)),
    member("index.json", index),
    member("manifest.json", forDocker),
    Buffer.alloc(2 * TAR_BLOCK),
  ]);
  return { bytes, manifestDigest: sha256Of(manifest), configDigest: sha256Of(config) };
}

/** msb refuses a whole image for one hard link to anything but a file, or one pax record without a value. */
function layerTar(source: LayerSource, skipEmptyXattr = (): void => {}): AsyncGenerator<Buffer> {
  return tarOf(source(), { linksOnlyFiles: true, skipEmptyXattr });
}

function blobOf(content: Buffer): Blob {
  return { digest: sha256Of(content), size: content.length };
}

function pathOf({ digest }: Blob): string {
  return `blobs/sha256/${hexOf(digest)}`;
}

function json(value: unknown): Buffer {
  return Buffer.from(JSON.stringify(value));
}

function member(path: string, content: Buffer): Buffer {
  return Buffer.concat([header(path, content.length), content], TAR_BLOCK + padded(content.length));
}

function header(path: string, size: number): Buffer {
  const kind = path.endsWith("/") ? { type: "5", mode: 0o755 } : { type: "0", mode: 0o644 };
  return encodeHeader({ path: Buffer.from(path), ...kind, uid: 0, gid: 0, size, mtime: 0 });
}
