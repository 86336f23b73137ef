// What shows that an archive's disks and image are the ones that were saved.
import { MERKLE } from "../artifact/descriptor.js";
import { checkDigest } from "../artifact/integrity.js";
import { parsing } from "../artifact/parse.js";
import { SnapshotIntegrityError } from "../errors.js";
import { type Image, parseImage } from "../image/cache.js";
import type { ArchivedFile, Contents } from "./contents.js";
import { damagedArchive, refusedMember } from "./damage.js";
import type { DeltaHeader } from "./delta/header.js";
import { deltaIdOf } from "./delta/paths.js";
import type { Received } from "./receive.js";

/** Whether the file's recorded hash was checked as it passed. Throws if it was and differs, or if nothing can vouch for a repacked disk. */
export function checkContent({ file, transport }: ArchivedFile, member: Received): boolean {
  const { integrity } = file;
  if (!integrity && transport === "repacked") {
    throw new SnapshotIntegrityError(
      `The archive was repacked, and ${member.path} has no recorded hash to prove its bytes`,
      "Use the original archive, or accept it unchecked with --no-verify.",
    );
  }
  const found = integrity?.algorithm === MERKLE ? member.root : member.sha;
  if (!integrity || found === null) return false;
  checkDigest(integrity, found, `The archive's ${member.path}`);
  return true;
}

/** A delta is sound, and the base that it was applied to is not. */
export class AlteredBaseError extends SnapshotIntegrityError {}

/** The delta's own bytes have passed their check by now, so a wrong result is the base's fault. */
export function checkRebuilt(delta: DeltaHeader, { file, member, transport }: ArchivedFile): void {
  if (member && member.root === delta.roots[deltaIdOf(member.path)]) return;
  // A volume's disk that is not written is hashed only as its descriptor records it.
  if (member?.root === null && member.sha === file.integrity?.digest) return;
  if (transport !== "matches") throw damagedArchive("it is a delta, and a delta cannot be repacked");
  throw new AlteredBaseError(
    `The delta does not give the disk that was saved: its base ${delta.base} has been altered here`,
    "Load the base again from its archive, then the delta.",
  );
}

/** The images in an archive. Each must be whole, and pinned by one of its snapshots. */
export function imagesOf({ snapshots, imageFiles }: Contents): Array<Image & { readonly ref: string }> {
  const images = [...imageFiles.values()].flatMap(({ bytes, path }) => {
    if (!bytes) return [];
    const image = parsing(`The archive's ${path}`, () => parseImage(bytes));
    const user = snapshots.findLast(({ descriptor }) => descriptor.image.manifestDigest === image.manifestDigest);
    if (!user) throw refusedMember(path, "is an image that none of its snapshots uses");
    const lacking = image.objects.find((file) => !imageFiles.has(file));
    if (lacking) throw damagedArchive(`its image lacks ${lacking}`);
    return { ...image, ref: user.descriptor.image.ref };
  });
  const known = new Set(images.flatMap((image) => [...image.objects, image.vmdk]));
  for (const [file, { kind, path }] of imageFiles) {
    if (kind === "image-object" && !known.has(file)) throw refusedMember(path, "is no part of its image");
  }
  return images;
}
