// Decides, by what msb's index says of each image, which ones need our own care.
import type { Descriptor } from "../artifact/descriptor.js";
import { pinImage, releaseImage, restoreImage, sparedImages, spareImage } from "../image/keep.js";
import type { Home } from "../msb/home.js";
import type { Outcome, Written } from "../msb/snapshot-index/table.js";

const TOO_EARLY =
  "msb has not run in this home yet: once it has, run `msbsnap reindex` to enter the snapshots in its index";

/** Gives the notes for the user. */
export async function keepImages(
  home: Home,
  ids: ReadonlyArray<Descriptor["image"]>,
  outcome: Outcome,
): Promise<string[]> {
  const notes: string[] = [];
  for (const id of new Map(ids.map((each) => [`${each.ref} ${each.manifestDigest}`, each])).values()) {
    try {
      const image = await pinImage(home, id);
      if (!image || ("images" in outcome && outcome.images[id.manifestDigest] === "protected")) continue;
      const isNew = await spareImage(home, image);
      // Said once for each image, since many homes never see msb.
      if (isNew && "reason" in outcome && outcome.reason === "absent") notes.push(TOO_EARLY);
    } catch (error) {
      const risk = `the image ${id.ref} may be lost if its tag moves or msb prunes it`;
      notes.push(`${risk} (${(error as Error).message}): mend that, and run \`msbsnap reindex\``);
    }
  }
  return notes;
}

/** Only for a table that is in step, since only that tells which images are needed. */
export async function releaseImages(home: Home, { images }: Written): Promise<void> {
  for (const image of sparedImages(home)) {
    const standing = images[image.manifestDigest];
    if (standing !== "unneeded") await restoreImage(home, image);
    if (standing === "unneeded" || standing === "protected") releaseImage(home, image);
  }
}
