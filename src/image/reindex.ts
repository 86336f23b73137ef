import type { Home } from "../msb/home.js";
import { knownImages } from "../msb/images.js";
import { mendVmdk } from "../msb/vmdk.js";
import { cachedFilesOf, malformedAmong } from "./cached-file.js";
import { contentDigestIn } from "./content-digest.js";
import { forgetAbsent } from "./hashes.js";

/** Points each well-formed image's VMDK at this cache, and hashes the files that were never read. */
export async function reindexImages(home: Home): Promise<void> {
  for (const image of knownImages(home).values()) {
    const files = cachedFilesOf(home, image);
    if (!files || malformedAmong(image, files)) continue;
    await mendVmdk(home, image);
    await contentDigestIn(home, { image, files }, null, {});
  }
  await forgetAbsent(home);
}
