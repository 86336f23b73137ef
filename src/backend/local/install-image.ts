import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Received } from "../../archive/receive.js";
import { checkIntegrity } from "../../artifact/integrity.js";
import { makeFolders, publish } from "../../disk/durable.js";
import { withSources } from "../../disk/source-file.js";
import { replaceFile } from "../../disk/staging.js";
import { SnapshotAlreadyExistsError, SnapshotIntegrityError, SourceChangedError } from "../../errors.js";
import type { Home } from "../../msb/home.js";
import { cachedImages, type Image, imageByReference, metadataFile, pinned } from "../../msb/images.js";
import { vmdkFor } from "../../msb/vmdk.js";
import type { OperationOptions } from "../../progress.js";

type NamedImage = Image & { readonly ref: string };

/**
 * Compares an archive's image with the cache, and gives the step that installs it and says what it did.
 * Files that are there already are never replaced: sandboxes may be running on them.
 */
export async function planImage(
  home: Home,
  image: NamedImage,
  files: ReadonlyMap<string, Received>,
  options: OperationOptions,
): Promise<() => Promise<string>> {
  const title = `image ${image.ref} (${image.manifestDigest})`;
  const isAbsent = (file: string): boolean => !existsSync(join(home.cache, file));
  const absent = [...new Set(image.objects)].filter(isAbsent);
  const differing: string[] = [];
  for (const file of new Set(image.objects)) {
    if (!absent.includes(file) && !(await hasDigest(join(home.cache, file), files.get(file)?.sha ?? "", options)))
      differing.push(file);
  }
  const gone = absent.find((file) => !files.get(file)?.file);
  if (gone) throw new SourceChangedError(`${gone} left the cache during the load`, "Load the archive again.");
  // The merged metadata points at blocks inside the layers, so files of two builds must not be mixed.
  if (differing.length > 0 && absent.length > 0) {
    throw new SnapshotAlreadyExistsError(
      `The cache has ${differing.join(", ")} with other content than the archive's ${title}`,
      "Remove the image that uses it with `msb image rm`, or load an archive without the image.",
    );
  }

  return async () => {
    const wasCached = cachedImages(home).has(image.manifestDigest);
    // Another load may have brought some since.
    for (const file of absent.filter(isAbsent)) {
      await makeFolders(dirname(join(home.cache, file)));
      await publish(files.get(file)?.file as string, join(home.cache, file));
    }
    const [vmdk, text] = [join(home.cache, image.vmdk), vmdkFor(home, image)];
    if (!existsSync(vmdk) || readFileSync(vmdk, "utf8") !== text) await replaceFile(vmdk, text);
    // Last, since it is what makes msb see the image. A tag that points elsewhere here is left alone.
    if (!cachedImages(home).has(image.manifestDigest)) {
      const reference = imageByReference(home, image.ref) ? pinned(image.ref, image.manifestDigest) : image.ref;
      await replaceFile(join(home.cache, metadataFile(reference)), image.metadata);
    }
    if (differing.length > 0)
      return `kept the cached ${title}, although the archive's ${differing.join(", ")} differs: one may be damaged`;
    return wasCached ? `${title} was already cached` : `installed ${title}`;
  };
}

async function hasDigest(path: string, digest: string, options: OperationOptions): Promise<boolean> {
  try {
    await withSources(async (sources) =>
      checkIntegrity(await sources.open(path), { algorithm: "sha256", digest }, path, options),
    );
    return true;
  } catch (error) {
    if (error instanceof SnapshotIntegrityError) return false;
    throw error;
  }
}
