// One digest for every byte of an image. Its manifest digest pins only the sources that msb built the files from.
import { sha256Of } from "../artifact/digest.js";
import type { Home } from "../msb/home.js";
import type { Image } from "../msb/images.js";
import type { OperationOptions } from "../progress.js";
import { type CachedFile, hashOf } from "./cached-file.js";
import { rememberHash } from "./hashes.js";

/** `files` has the SHA-256 of each, by its path in the cache. */
export function contentDigestOf(image: Image, files: ReadonlyMap<string, { readonly sha: string | null }>): string {
  return sha256Of([sha256Of(image.metadata), ...image.objects.map((file) => files.get(file)?.sha)].join("\n"));
}

/** Of a cached image as it was when first read, which for some of its files may be now. */
export async function contentDigestIn(
  home: Home,
  image: Image,
  files: readonly CachedFile[],
  options: OperationOptions,
): Promise<string> {
  const hashes = new Map<string, { sha: string }>();
  for (const cached of files) {
    const sha = cached.remembered ?? (await hashOf(cached, options));
    if (cached.remembered === null) await rememberHash(home, cached.file, cached.stats, sha);
    hashes.set(cached.file, { sha });
  }
  return contentDigestOf(image, hashes);
}
