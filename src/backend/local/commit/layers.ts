// The trees that a snapshot's image is made of, checked and open.
import type { Sources } from "../../../disk/source-file.js";
import { openErofs } from "../../../guestfs/erofs/filesystem.js";
import type { Guest } from "../../../guestfs/overlay/guest.js";
import { blockingReader } from "../../../guestfs/reader.js";
import { type Image, knownImages } from "../../../image/cache.js";
import type { CachedFile } from "../../../image/cached-file.js";
import { errorOf, hasSoundFiles, ImageHealth, type ImageId, missingImage } from "../../../image/health.js";
import { restoreSpared } from "../../../image/keep.js";
import { imageLayerEntries, upperEntries, wholeEntries } from "../../../image/oci/entries.js";
import type { LayerSource } from "../../../image/oci/layout.js";
import type { Home } from "../../../msb/home.js";
import type { CommitOptions } from "./types.js";

export interface Layers {
  readonly image: Image;
  readonly base: readonly LayerSource[];
  /** None if no guest has run on the disk. */
  readonly own: readonly LayerSource[];
  /** About how much there is to read. */
  readonly bytes: number;
}

export async function openLayers(
  home: Home,
  guest: Guest,
  id: ImageId,
  sources: Sources,
  options: CommitOptions,
): Promise<Layers> {
  let bytes = await guest.bytesInUse();
  if (guest.layout === "whole") {
    // The disk has the image's files, but not its command or its environment.
    const image = knownImages(home).get(id.manifestDigest);
    if (!image) throw errorOf(missingImage(home, id));
    return { image, base: [], own: [() => wholeEntries(guest.written)], bytes };
  }

  await restoreSpared(home, id);
  const health = new ImageHealth(home);
  const fault = options.verify === false ? health.quickFault(id) : await health.fault(id, options);
  const found = hasSoundFiles(fault) && health.find(id);
  if (!found) throw errorOf(fault ?? missingImage(home, id));
  const base: LayerSource[] = [];
  for (const file of found.image.objects.slice(1)) {
    const source = await sources.open((found.files.find((each) => each.file === file) as CachedFile).path);
    const root = await openErofs([blockingReader(source, options.signal)], options.signal);
    base.push(() => imageLayerEntries(root));
    bytes += source.size;
  }
  const { root, lacksImage } = await guest.merged();
  if (lacksImage) throw lacksImage;
  const own = guest.layout === "blank" ? [] : [() => upperEntries(guest.written, root)];
  return { image: found.image, base, own, bytes };
}
