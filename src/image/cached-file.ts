// One file of an image in msb's cache, and whether it is sound.
import { type BigIntStats, statSync } from "node:fs";
import { join } from "node:path";
import { passWithSha } from "../artifact/integrity.js";
import { withSources } from "../disk/source-file.js";
import type { Home } from "../msb/home.js";
import type { Image } from "./cache.js";
import type { OperationOptions } from "../progress.js";
import { formFault, outlineOf } from "./erofs-form.js";
import { rememberedHash } from "./hashes.js";

export const CHANGED = "no longer has the hash that it had when it was first read";

export interface CachedFile {
  /** Its path in the cache. */
  readonly file: string;
  readonly path: string;
  readonly stats: BigIntStats;
  /** The hash that it should have. Null if it was never read. */
  readonly remembered: string | null;
}

export interface CachedImage {
  readonly image: Image;
  readonly files: readonly CachedFile[];
}

/** Null if it is absent. */
export function cachedFile(home: Home, file: string): CachedFile | null {
  const path = join(home.cache, file);
  const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
  return stats ? { file, path, stats, remembered: rememberedHash(home, file, stats) } : null;
}

/** Each file once, though an image may repeat a layer. Null if any is absent. */
export function cachedFilesOf(home: Home, image: Image): CachedFile[] | null {
  const files = [...new Set(image.objects)].map((file) => cachedFile(home, file));
  return files.every((file) => file !== null) ? files : null;
}

/** Names the first file that is not well-formed, and says why. It reads only their first blocks. */
export function malformedAmong(image: Image, files: readonly CachedFile[]): string | null {
  for (const { path } of files) {
    const fault = formFault(image, outlineOf(path));
    if (fault) return `${path} ${fault}`;
  }
  return null;
}

export function hashOf({ path }: CachedFile, options: OperationOptions): Promise<string> {
  return withSources(async (sources) => {
    const source = await sources.open(path, options.signal);
    return (await passWithSha(source, { phase: "verifying image", hash: false }, "sha256", options)).sha as string;
  });
}
