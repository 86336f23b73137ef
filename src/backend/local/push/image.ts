// The image of a push. Every snapshot's record has its own map of it, over the same packs.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { hexOf } from "../../../artifact/digest.js";
import { passWithSha } from "../../../artifact/integrity.js";
import { withSources } from "../../../disk/source-file.js";
import { contentDigestIn, contentDigestOf } from "../../../image/content-digest.js";
import { hasSoundFiles, ImageHealth, type ImageId } from "../../../image/health.js";
import { type ImageSource, openImage } from "../../../image/outgoing.js";
import type { Home } from "../../../msb/home.js";
import { replaceFile } from "../../../os/staging.js";
import type { OperationOptions } from "../../../progress.js";
import { unlessDamaged } from "../../../remote/errors.js";
import { type ImageMap, readImageMap } from "../../../remote/map.js";
import { type PackedRecord, readRecord } from "../../../remote/record.js";
import type { Remote } from "../../../remote/remote.js";
import type { Sender } from "../../../remote/sender.js";

export interface PackedImage {
  readonly fields: NonNullable<PackedRecord["image"]>;
  readonly map: ImageMap;
}

export class ImagePush {
  readonly #health: ImageHealth;

  constructor(
    private readonly home: Home,
    private readonly remote: Remote,
    private readonly id: ImageId,
    private readonly options: OperationOptions,
  ) {
    this.#health = new ImageHealth(home);
  }

  get isCached(): boolean {
    return this.#health.find(this.id) !== null;
  }

  /** Null unless the cache has a sound copy. `elsewhere` is the digest of the remote's. */
  async contentHere(elsewhere: string | null): Promise<string | null> {
    const cached = hasSoundFiles(this.#health.quickFault(this.id)) ? this.#health.find(this.id) : null;
    return cached && contentDigestIn(this.home, cached, elsewhere, this.options);
  }

  /** The map from the record that this home last sent it with, which spares reading the image. */
  async sentBefore(blockKey: string): Promise<PackedImage | null> {
    const { storage } = this.remote;
    const digest = await readFile(this.#note, "utf8").catch(() => "");
    const record = /^sha256:[0-9a-f]{64}$/.test(digest) ? await unlessDamaged(readRecord(storage, digest)) : null;
    if (!record?.image || record.block_key !== blockKey) return null;
    if ((await this.contentHere(record.image.content)) !== record.image.content) return null;
    const map = await unlessDamaged(readImageMap(storage, record));
    return map ? { fields: record.image, map } : null;
  }

  /** The newest record is the least likely to be pruned. */
  async remember({ digest }: PackedRecord): Promise<void> {
    await replaceFile(this.#note, digest).catch(() => {});
  }

  /** Every file is checked before the first is sent. */
  send(sender: Sender): Promise<PackedImage> {
    const { home, options } = this;
    return withSources(async (sources) => {
      const opened = [...(await openImage(home, this.id, sources, options))];
      const { image } = this.#health.find(this.id) as NonNullable<ReturnType<ImageHealth["find"]>>;
      const files = new Map<string, { source: ImageSource; sha: string }>();
      for (const [file, source] of opened) {
        if (Buffer.isBuffer(source)) continue;
        const sha = (await passWithSha(source, { phase: "verifying image", hash: false }, "sha256", options))
          .sha as string;
        await source.accept(sha);
        files.set(file, { source, sha });
      }
      const maps = [];
      for (const { source } of files.values()) maps.push(await sender.send(source, "saving image"));
      const recorded = [...files.values()].map(({ source, sha }) => ({ size: source.size, sha }));
      return {
        fields: { content: contentDigestOf(image, files), files: recorded },
        map: { metadata: image.metadata, files: maps },
      };
    });
  }

  get #note(): string {
    return join(this.remote.cache, "images", hexOf(this.id.manifestDigest));
  }
}
