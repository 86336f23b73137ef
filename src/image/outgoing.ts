// An image on its way out of the cache.
import type { SourceFile, Sources } from "../disk/source-file.js";
import type { Home } from "../msb/home.js";
import { metadataFile } from "./cache.js";
import { restoreSpared } from "./keep.js";
import { vmdkFor } from "./vmdk.js";
import { CHANGED, malformedAmong } from "./cached-file.js";
import { rememberHash } from "./hashes.js";
import { damagedImage, errorOf, ImageHealth, type ImageId, missingImage } from "./health.js";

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
  await restoreSpared(home, id);
  const found = new ImageHealth(home).find(id);
  if (!found) throw errorOf(missingImage(home, id));
  const refuse = (reason: string): never => {
    throw errorOf(damagedImage(id, reason));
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
