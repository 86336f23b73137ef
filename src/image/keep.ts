// Keeps a snapshot's image through what msb may do to its cache: moving the tag, and pruning what it has no record of.
import { existsSync, linkSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { hexOf } from "../artifact/digest.js";
import type { Descriptor } from "../artifact/descriptor.js";
import { makeFolders, publish, writeSynced } from "../os/durable.js";
import { visibleIn } from "../os/folder.js";
import { replaceFile, withStaging } from "../os/staging.js";
import { statOf } from "../os/stamp.js";
import type { Home } from "../msb/home.js";
import { type Image, imageByReference, knownImages, metadataFile, pinned, readImage } from "./cache.js";
import { mendVmdk } from "./vmdk.js";

/** In each folder of the cache, since each may be on a filesystem of its own. */
const SPARE_FOLDER = ".msbsnap-spare";

/** Gives the image's metadata the name `REPO@DIGEST` as well, where msb looks for it when a tag has moved. */
export async function pinImage(home: Home, { ref, manifestDigest }: Descriptor["image"]): Promise<Image | null> {
  const reference = pinned(ref, manifestDigest);
  const known = imageByReference(home, reference);
  if (known?.manifestDigest === manifestDigest) return known;
  const tagged = imageByReference(home, ref);
  const image = tagged?.manifestDigest === manifestDigest ? tagged : knownImages(home).get(manifestDigest);
  if (image) await replaceFile(join(home.cache, metadataFile(reference)), image.metadata);
  return image ?? null;
}

/** The images whose files have a second name, which takes no space and outlasts `msb image prune`. */
export function sparedImages(home: Home): Image[] {
  return visibleIn(join(home.cache, "manifests", SPARE_FOLDER)).flatMap((path) => readImage(path) ?? []);
}

/** Gives each of the image's files a second name, and puts back those that msb has deleted. True the first time. */
export async function spareImage(home: Home, image: Image): Promise<boolean> {
  await restoreImage(home, image);
  const files = image.objects.map((file) => join(home.cache, file));
  if (!files.every((path) => existsSync(path))) return false;
  const isNew = !existsSync(recordOf(home, image));
  if (isNew) await writeRecord(recordOf(home, image), image);
  for (const path of files) {
    if (statOf(spareOf(path))?.ino === statOf(path)?.ino) continue;
    // The file was built anew or mended since.
    rmSync(spareOf(path), { force: true });
    await makeFolders(dirname(spareOf(path)));
    linkSync(path, spareOf(path));
  }
  return isNew;
}

/** Whether msb has deleted files of the image, and all of them can be put back. */
export function isRestorable(home: Home, image: Image): boolean {
  const files = image.objects.map((file) => join(home.cache, file));
  // The merged metadata points at blocks inside the layers, so files of two builds must not be mixed.
  const fits = (path: string): boolean =>
    existsSync(spareOf(path)) && [undefined, statOf(spareOf(path))?.ino].includes(statOf(path)?.ino);
  return files.some((path) => !statOf(path)) && files.every(fits);
}

export async function restoreImage(home: Home, image: Image): Promise<void> {
  if (!isRestorable(home, image)) return;
  for (const path of image.objects.map((file) => join(home.cache, file)))
    if (!statOf(path)) linkSync(spareOf(path), path);
  await mendVmdk(home, image);
}

/** For work that is about to read the image. */
export async function restoreSpared(home: Home, { manifestDigest }: Descriptor["image"]): Promise<void> {
  const image = sparedImages(home).find((each) => each.manifestDigest === manifestDigest);
  if (image) await restoreImage(home, image);
}

/** Drops the second names, except those of layers that another spared image shares. */
export function releaseImage(home: Home, image: Image): void {
  const others = sparedImages(home).filter((other) => other.manifestDigest !== image.manifestDigest);
  const shared = new Set(others.flatMap((other) => other.objects));
  for (const file of image.objects) if (!shared.has(file)) rmSync(spareOf(join(home.cache, file)), { force: true });
  rmSync(recordOf(home, image), { force: true });
}

/** Staged in the cache's own folder, where leftovers are looked for. */
function writeRecord(path: string, { metadata }: Image): Promise<void> {
  return withStaging(dirname(dirname(path)), async (staging) => {
    const staged = staging.newPath();
    await writeSynced(staged, metadata);
    await makeFolders(dirname(path));
    await publish(staged, path);
  });
}

function spareOf(path: string): string {
  return join(dirname(path), SPARE_FOLDER, basename(path));
}

function recordOf(home: Home, { manifestDigest }: Image): string {
  return join(home.cache, "manifests", SPARE_FOLDER, `${hexOf(manifestDigest)}.json`);
}
