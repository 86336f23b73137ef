// Where things lie in an archive, in each generation and in a folder that was tarred by hand.
import { basename, dirname, join } from "node:path/posix";
import type { Descriptor, LargeFile } from "../artifact/descriptor.js";
import { hexOf } from "../artifact/digest.js";
import {
  DESCRIPTOR_FILE,
  GROUP_FILE,
  GROUP_LOCK_FILE,
  GROUPS_LOCK_FILE,
  LABELS_FILE,
  LAYER_FILE,
  LAYERS_FOLDER,
  LEGACY_DESCRIPTOR_FILE,
  PAYLOAD_FILE,
  SMALL_FILES,
  VOLUME_FILE,
} from "../artifact/file-names.js";

export const INVENTORY_PATH = "archive.json";
/** msb refuses an archive with a member that it does not know, so it cannot mistake a delta for a whole disk. */
export const DELTA_HEADER_PATH = "msbsnap-delta.json";

/** The kinds that an inventory lists, and two for members that none does. */
export type MemberKind =
  | "snapshot-descriptor"
  | "snapshot-metadata"
  | "file-payload"
  | "owned-disk-layer"
  | "owned-directory-payload"
  | "image-metadata"
  | "image-object"
  | "delta-header"
  | "delta-copies"
  | "file-delta"
  | "inventory"
  | "folder-extra";

const IMAGE_FILE =
  /^(?:images|cache)\/(manifests\/[0-9a-f]{64}\.json|(?:fsmeta|layers)\/sha256_[0-9a-f]{64}\.erofs|vmdk\/sha256_[0-9a-f]{64}\.vmdk)$/;

/** Null for a path that no snapshot archive has, unless a descriptor names it. */
export function kindOf(path: string): MemberKind | null {
  const name = basename(path);
  const image = imageFileOf(path);
  if (image) return imageMember(image).kind;
  if (path === INVENTORY_PATH) return "inventory";
  if (path === DELTA_HEADER_PATH) return "delta-header";
  if (/^deltas\/[0-9a-f]{64}\/blocks$/.test(path)) return "file-delta";
  if (/^deltas\/[0-9a-f]{64}\/copies$/.test(path)) return "delta-copies";
  if (isVolumePath(path)) return "owned-directory-payload";
  if (/^snapshots\/snap_[0-9a-f]{32}\/layers\/[^/]+$/.test(path) && LAYER_FILE.test(name)) return "owned-disk-layer";
  if (/^files\/[0-9a-f]{64}\/[^/]+$/.test(path) || name === PAYLOAD_FILE || LAYER_FILE.test(name))
    return "file-payload";
  if (name === DESCRIPTOR_FILE || name === LEGACY_DESCRIPTOR_FILE) return "snapshot-descriptor";
  if (name === LABELS_FILE) return "snapshot-metadata";
  return [...SMALL_FILES, GROUP_FILE, GROUP_LOCK_FILE, GROUPS_LOCK_FILE].includes(name) ? "folder-extra" : null;
}

/** A file of a directory volume, whose path is longer than a tar header holds. */
export function isVolumePath(path: string): boolean {
  return [3, 4].some((parts) => VOLUME_FILE.test(path.split("/").slice(-parts).join("/")));
}

/** One of a snapshot's large files, or what rebuilds one. */
export function isSnapshotFile(kind: MemberKind): boolean {
  return kind.startsWith("file-") || kind.startsWith("owned-");
}

/** A large member is streamed. Any other is read whole. */
export function isLarge(kind: MemberKind): boolean {
  return isSnapshotFile(kind) || kind === "image-object";
}

/** The member that holds a file of the image cache. */
export function imageMember(file: string): { path: string; kind: MemberKind } {
  return { path: `images/${file}`, kind: file.startsWith("manifests/") ? "image-metadata" : "image-object" };
}

/** A member's path inside the image cache. */
export function imageFileOf(path: string): string | null {
  return IMAGE_FILE.exec(path)?.[1] ?? null;
}

/** How an inventory names a snapshot. */
export function ownerOf({ generation, id, digest }: Descriptor): string {
  return generation === "0.7" ? id : digest;
}

export function descriptorFolder(descriptor: Descriptor): string {
  return `snapshots/${hexOf(ownerOf(descriptor))}`;
}

export function descriptorPath(descriptor: Descriptor): string {
  return `${descriptorFolder(descriptor)}/${DESCRIPTOR_FILE}`;
}

/** Where msb puts a large file in an archive with an inventory. */
export function payloadPath(descriptor: Descriptor, { file }: LargeFile): string {
  if (descriptor.generation !== "0.7") return `files/${hexOf(descriptor.digest)}/${file}`;
  return descriptor.layers.some((layer) => layer.file === file) ? file : `${descriptorFolder(descriptor)}/${file}`;
}

/** Where msb 0.7 puts the disk of an older snapshot that it saves. */
export function convertedPath({ digest }: Descriptor): string {
  return `${LAYERS_FOLDER}/layer_${hexOf(digest).slice(32)}.raw`;
}

/** Whether an archive that msb or msbsnap wrote, in any generation, can begin with this member. */
export function isFirstMember(path: string): boolean {
  return (
    path === DELTA_HEADER_PATH ||
    /^(snapshots\/([0-9a-f]{64}|snap_[0-9a-f]{32})\/snapshot|sha256-[0-9a-f]{16}\/manifest)\.json$/.test(path)
  );
}

/** Where a large file lies when it is in the same folder as its descriptor. */
export function pathsBeside(descriptorAt: string, { generation, layers }: Descriptor, { file }: LargeFile): string[] {
  const mayBeKept = generation === "0.7" && layers.length === 1 && layers[0]?.file === file;
  return (mayBeKept ? [file, PAYLOAD_FILE] : [file]).map((each) => join(dirname(descriptorAt), each));
}
