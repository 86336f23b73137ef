import { SnapshotIntegrityError, UnsupportedError } from "../errors.js";

/** The filesystem contradicts itself or its checksums. */
export class FilesystemDamagedError extends SnapshotIntegrityError {
  constructor(readonly reason: string) {
    super(
      `Cannot read the snapshot's filesystem: ${reason}`,
      "Run `msbsnap verify` to learn whether the disk changed after it was captured; e2fsck may repair a copy of it.",
    );
  }
}

/** The filesystem may be sound, but uses something that this reader does not know. */
export class FilesystemUnsupportedError extends UnsupportedError {
  constructor(readonly reason: string) {
    super(`Cannot read the snapshot's filesystem: ${reason}`, "Boot the snapshot to look inside it.");
  }
}
