// An image on its way out of the cache.
import { ImageNotFoundError, SnapshotIntegrityError } from "../errors.js";
import type { SourceFile, Sources } from "../disk/source-file.js";
import type { Home } from "../msb/home.js";
import { metadataFile } from "./cache.js";
import { restoreImage, sparedImages } from "./keep.js";
import { vmdkFor } from "./vmdk.js";
import { CHANGED, malformedAmong } from "./cached-file.js";
import { rememberHash } from "./hashes.js";
import { damagedImage, ImageHealth, type ImageId, missingImage } from "./health.js";

export interface ImageSource extends SourceFile {
  /** Takes the SHA-256 of what was read. Rejects if the file had another before, and remembers a first one. */
  accept(sha: string): Promise<void>;
}

/** The files by their path in the cache, in the order in which msb writes them. `verify: false` salvages damaged ones. */
export async function openImage(
  home: Home,
  id: ImageId,
  sources: Sources,
  { signal, verify = true }: { readonly signal?: AbortSignal; readonly verify?: boolean },
): Promise<Map<string, Buffer | ImageSource>> {
  const spared = sparedImages(home).find((image) => image.manifestDigest === id.manifestDigest);
  if (spared) await restoreImage(home, spared);
  const found = new ImageHealth(home).find(id);
  if (!found) {
    const { problem, hint } = missingImage(home, id);
    throw new ImageNotFoundError(problem, hint);
  }
  const refuse = (reason: string): never => {
    const { problem, hint } = damagedImage(id, reason);
    throw new SnapshotIntegrityError(problem, hint);
  };
  const { image, files } = found;
  const malformed = verify && malformedAmong(image, files);
  if (malformed) refuse(malformed);

  const opened = new Map<string, Buffer | ImageSource>([[metadataFile(id.ref), image.metadata]]);
  for (const { file, path, stats, remembered } of files) {
    const accept = async (sha: string): Promise<void> => {
      if (!verify) return;
      sources.checkUnchanged();
      if (sha !== (remembered ?? sha)) refuse(`${path} ${CHANGED}`);
      await rememberHash(home, file, stats, sha);
    };
    opened.set(file, { ...(await sources.open(path, signal)), accept });
    if (opened.size === 2) opened.set(image.vmdk, Buffer.from(vmdkFor(home, image, "archive")));
  }
  return opened;
}
