// What msb writes to its `snapshot_index` for a snapshot.
import { readFileSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { to07 } from "../../artifact/convert.js";
import type { Descriptor } from "../../artifact/descriptor.js";
import { readArtifact } from "../../artifact/directory.js";
import { MEMBER_NAME_FILE, SNAPSHOT_ID } from "../../artifact/file-names.js";
import { parseMemberName } from "../../artifact/group.js";
import { toUtc } from "../../artifact/timestamp.js";
import { UnsupportedError } from "../../errors.js";
import { statOf } from "../../os/stamp.js";
import type { Entry, Row } from "./table.js";

/** A snapshot's folder that may come, go or change. */
export interface Change {
  readonly path: string;
  /** For one that arrives: where it is until then, and its name in a group if it has yet to be given that. */
  readonly from?: string;
  readonly member?: string | null;
}

/** One folder as the table should have it, with the image that it needs. */
export interface Reading {
  readonly entry: Entry;
  readonly image: Descriptor["image"] | null;
}

/**
 * The entry for `path`, of the snapshot that is at `from` now. Null where the row is best left as it is: for a damaged
 * or a newer snapshot, and for the kinds that only msb makes.
 */
export function readEntry({ path, from = path, member }: Change): Reading | null {
  const artifact = readArtifact(from);
  const real = realPath(path);
  if (!artifact) return { entry: { paths: [path, real], rows: null }, image: null };
  const { descriptor } = artifact;
  if (!descriptor || artifact.fault || descriptor.generation === "legacy" || descriptor.scope !== "disk") return null;

  const given = statOf(path)?.isSymbolicLink() ? real : path;
  const isMember = descriptor.generation === "0.7" && SNAPSHOT_ID.test(basename(real));
  const in07 = asKnownTo07(descriptor);
  const rows = {
    "0.6": { ...commonColumns(descriptor), name: basename(given), artifact_path: given },
    "0.7": {
      ...commonColumns(in07),
      snapshot_id: in07.id,
      descriptor_digest: in07.digest,
      name: (isMember && (member ?? memberName(from))) || basename(real),
      group_name: isMember ? basename(dirname(real)) : null,
      group_path: isMember ? dirname(real) : null,
      artifact_path: real,
    },
  };
  return { entry: { paths: [given, real], rows }, image: descriptor.image };
}

/** One that msb 0.7 cannot take over stays under its own digest, as the migration of the table leaves it. */
function asKnownTo07(descriptor: Descriptor): Descriptor {
  try {
    return descriptor.generation === "0.7" ? descriptor : to07(descriptor).descriptor;
  } catch (error) {
    if (error instanceof UnsupportedError) return descriptor;
    throw error;
  }
}

function commonColumns(descriptor: Descriptor): Row {
  return {
    digest: descriptor.digest,
    parent_digest: descriptor.parent,
    scope: "disk",
    state_kind: "file",
    image_ref: descriptor.image.ref,
    image_manifest_digest: descriptor.image.manifestDigest,
    format: descriptor.layers.at(-1)?.format ?? null,
    fstype: descriptor.fstype,
    checkpoint_manifest_digest: null,
    size_bytes: descriptor.diskSize,
    locality: "embedded",
    storage_binding_id: null,
    availability: "ready",
    migration_state: "canonical",
    migration_error_code: null,
    created_at: columnTime(descriptor.createdAt),
  };
}

/** msb keeps 0, 3, 6 or 9 digits of the fraction, and no zone. */
export function columnTime(time: string): string {
  return (toUtc(time) as string).replace("T", " ").replace(/(\.0{9}|(?<=\.\d{3})0{6}|(?<=\.\d{6})000)?Z$/, "");
}

function memberName(folder: string): string | null {
  const file = join(folder, MEMBER_NAME_FILE);
  return statOf(file) ? parseMemberName(readFileSync(file)) : null;
}

/** With links followed, as far as the path exists. */
function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return join(realPath(dirname(path)), basename(path));
  }
}
