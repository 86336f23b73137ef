import type { Home } from "../msb/home.js";
import { knownImages } from "./cache.js";
import { mendVmdk } from "./vmdk.js";
import { contentDigestIn } from "./content-digest.js";
import { forgetAbsent } from "./hashes.js";
import { hasSoundFiles, ImageHealth } from "./health.js";

/** Points each well-formed image's VMDK at this cache, and hashes the files that were never read. */
export async function reindexImages(home: Home): Promise<void> {
  const health = new ImageHealth(home);
  for (const manifestDigest of knownImages(home).keys()) {
    const id = { ref: manifestDigest, manifestDigest };
    const cached = hasSoundFiles(health.quickFault(id)) && health.find(id);
    if (!cached) continue;
    await mendVmdk(home, cached.image);
    await contentDigestIn(home, cached, null, {});
  }
  await forgetAbsent(home);
}
