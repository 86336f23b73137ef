// Where things lie in an archive, in each generation and in a folder that was tarred by hand.
import { basename, dirname, join } from "node:path/posix";
import type { Descriptor, LargeFile, Layer } from "../artifact/descriptor.js";
import { hexOf } from "../artifact/digest.js";
import {
  DESCRIPTOR_FILE,
  GROUP_FILE,
  GROUP_LOCK_FILE,
  LABELS_FILE,
  LAYER_FILE,
  LAYERS_FOLDER,
  LEGACY_DESCRIPTOR_FILE,
  PAYLOAD_FILE,
  SMALL_FILES,
} from "../artifact/file-names.js";

export const INVENTORY_PATH = "archive.json";
/** msb refuses an archive with a member that it does not know, so it cannot mistake a delta for a whole disk. */
export const DELTA_HEADER_PATH = "msbsnap-delta.json";

/** The kinds that an inventory lists, and two for members that none does. */
export type MemberKind =
  | "snapshot-descriptor"
  | "snapshot-metadata"
  | "file-payload"
  | "image-metadata"
  | "image-object"
  | "delta-header"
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
  if (/^files\/[0-9a-f]{64}\/[^/]+$/.test(path) || name === PAYLOAD_FILE || LAYER_FILE.test(name))
    return "file-payload";
  if (name === DESCRIPTOR_FILE || name === LEGACY_DESCRIPTOR_FILE) return "snapshot-descriptor";
  if (name === LABELS_FILE) return "snapshot-metadata";
  return [...SMALL_FILES, GROUP_FILE, GROUP_LOCK_FILE, ".groups.lock"].includes(name) ? "folder-extra" : null;
}

/** A large member is streamed. Any other is read whole. */
export function isLarge(kind: MemberKind): boolean {
  return kind.startsWith("file-") || kind === "image-object";
}

/** The member that holds a file of the image cache. */
export function imageMember(file: string): { path: string; kind: MemberKind } {
  return { path: `images/${file}`, kind: file.startsWith("manifests/") ? "image-metadata" : "image-object" };
}

/** A member's path inside the image cache. */
export function imageFileOf(path: string): string | null {
  return IMAGE_FILE.exec(path)?.[1] ?? null;
}

export function descriptorPath({ digest }: Descriptor): string {
  return `snapshots/${hexOf(digest)}/${DESCRIPTOR_FILE}`;
}

export function deltaPath({ digest }: Descriptor): string {
  return `deltas/${hexOf(digest)}/blocks`;
}

/** Where msb puts a layer in an archive with an inventory. */
export function payloadPath({ digest, generation }: Descriptor, { file }: LargeFile): string {
  return generation === "0.7" ? file : `files/${hexOf(digest)}/${file}`;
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

/** Where a layer lies when it is in the same folder as its descriptor. */
export function pathsBeside(descriptorAt: string, descriptor: Descriptor, layer: Layer): string[] {
  const files = layer.id !== null && descriptor.layers.length === 1 ? [layer.file, PAYLOAD_FILE] : [layer.file];
  return files.map((file) => join(dirname(descriptorAt), file));
}
