import { readerOf } from "../../../disk/disk.js";
import { looksLikeExt4 } from "../../../guestfs/ext4/superblock.js";
import type { OpenLayer } from "../../../disk/layers.js";
import { backingName } from "../../../disk/qcow2.js";
import { ARCHIVES, DISK_CONTAINERS, QCOW2, recognise } from "../../../disk/signatures.js";
import type { SourceFile } from "../../../disk/source-file.js";
import { InvalidArgumentError, UnsupportedError } from "../../../errors.js";

const CONVERT_HINT = "Convert it with `qemu-img convert -O raw`, and name the result.";

/** Gives a file that the user named its format, and refuses one that is recognisably no disk that we read. */
export async function asLayer(source: SourceFile): Promise<OpenLayer> {
  const { path } = source.file;
  const reader = readerOf(source);
  if (source.size === 0) throw new InvalidArgumentError(`${path} is empty`, "Name a raw or qcow2 disk image.");
  // ext4 leaves its first 1,024 bytes unused, so a guest may have put any signature there.
  if (await looksLikeExt4(reader)) return { ...source, format: "raw" };

  const archive = await recognise(reader, ARCHIVES);
  if (archive) {
    throw new InvalidArgumentError(
      `${path} is not a disk image: it is ${archive}`,
      "Unpack it first. If it is a saved snapshot, use `msbsnap load`.",
    );
  }
  const container = await recognise(reader, DISK_CONTAINERS);
  if (container === undefined) return { ...source, format: "raw" };
  if (container !== QCOW2) throw new UnsupportedError(`${path} is ${container}, not a raw or qcow2 one`, CONVERT_HINT);

  // The header could name any file of the user's, which would then travel in the snapshot.
  const backing = await backingName(source);
  if (backing === null) return { ...source, format: "qcow2" };
  throw new UnsupportedError(
    `${path} holds only the changes to its backing file ${JSON.stringify(backing)}, which msbsnap does not open`,
    CONVERT_HINT,
  );
}
