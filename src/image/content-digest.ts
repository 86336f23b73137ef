// One digest for every byte of an image. Its manifest digest pins only the sources that msb built the files from.
import { sha256Of } from "../artifact/digest.js";
import type { Home } from "../msb/home.js";
import type { Image } from "./cache.js";
import type { OperationOptions } from "../progress.js";
import { type CachedImage, hashOf } from "./cached-file.js";
import { rememberHash } from "./hashes.js";

/** `files` has the SHA-256 of each, by its path in the cache. */
export function contentDigestOf(image: Image, files: ReadonlyMap<string, { readonly sha: string | null }>): string {
  return sha256Of([sha256Of(image.metadata), ...image.objects.map((file) => files.get(file)?.sha)].join("\n"));
}

/**
 * Of a cached image as it was when first read, which for some of its files may be now.
 * Their hashes are then remembered, unless `elsewhere`, the digest of another copy, casts doubt on them.
 */
export async function contentDigestIn(
  home: Home,
  { image, files }: CachedImage,
  elsewhere: string | null,
  options: OperationOptions,
): Promise<string> {
  const hashed = [];
  for (const cached of files) hashed.push({ ...cached, sha: cached.remembered ?? (await hashOf(cached, options)) });
  const digest = contentDigestOf(image, new Map(hashed.map((each) => [each.file, each])));
  if (digest !== (elsewhere ?? digest)) return digest;
  for (const { file, stats, sha, remembered } of hashed) if (!remembered) await rememberHash(home, file, stats, sha);
  return digest;
}
