import { inCallersWords } from "./wording.js";

/** Every expected failure. `code` is stable; `message` gives `problem`, the cause, and then `hint`, the next step. */
export abstract class MsbsnapError extends Error {
  abstract readonly code: string;
  readonly problem: string;
  readonly hint: string;

  constructor(problem: string, hint: string, options?: ErrorOptions) {
    super(`${problem}. ${hint}`, options);
    this.problem = problem;
    this.hint = hint;
    this.name = new.target.name;
  }
}

/** Something asked for is absent. Never used for what exists and is damaged or unreadable. */
export abstract class NotFoundError extends MsbsnapError {}

export class SnapshotNotFoundError extends NotFoundError {
  readonly code = "snapshot_not_found";
}

export class SandboxNotFoundError extends NotFoundError {
  readonly code = "sandbox_not_found";
}

export class ImageNotFoundError extends NotFoundError {
  readonly code = "image_not_found";
}

/** An archive, a disk file, a folder, or a path inside a snapshot. */
export class FileNotFoundError extends NotFoundError {
  readonly code = "file_not_found";
}

/** The name or path is taken. */
export class SnapshotAlreadyExistsError extends MsbsnapError {
  readonly code = "snapshot_already_exists";
}

/** A snapshot or an archive is damaged, or is not the one expected. */
export class SnapshotIntegrityError extends MsbsnapError {
  readonly code = "snapshot_integrity";
}

export class SnapshotHasChildrenError extends MsbsnapError {
  readonly code = "snapshot_has_children";
}

export class SnapshotPinnedError extends MsbsnapError {
  readonly code = "snapshot_pinned";
}

export class SandboxRunningError extends MsbsnapError {
  readonly code = "sandbox_running";
}

/** A disk was written to while it was being read. */
export class SourceChangedError extends MsbsnapError {
  readonly code = "source_changed";
}

/** The operation would delete or overwrite something that is not msbsnap's to touch. */
export class ForeignFilesError extends MsbsnapError {
  readonly code = "foreign_files";
}

export class InvalidArgumentError extends MsbsnapError {
  readonly code = "invalid_argument";
}

/** A settings file or an environment variable is wrong. */
export class ConfigError extends MsbsnapError {
  readonly code = "config";
}

export class LimitExceededError extends MsbsnapError {
  readonly code = "limit_exceeded";
}

export class UnsupportedError extends MsbsnapError {
  readonly code = "unsupported";
}

/** The operating system refused: no space, no permission, a failing device. `cause` has its error. */
export class StorageError extends MsbsnapError {
  readonly code = "storage";
}

/** Whether `error` is a system error with one of these codes, such as `ENOENT`. */
export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && "code" in error && codes.includes(String(error.code));
}

const STORAGE_HINTS: Record<string, string> = {
  ENOSPC: "Free some space, or choose another destination.",
  EDQUOT: "Free some of your quota, or choose another destination.",
  EACCES: "Check the owner and permissions of that path.",
  EPERM: "Check the owner and permissions of that path.",
  EROFS: "Choose a writable location.",
  EIO: "The storage device may be failing: check the system log.",
  EMFILE: "Raise the limit on open files with `ulimit -n`.",
  EFBIG: "That filesystem, or `ulimit -f`, allows no file so large: FAT32 stops at 4 GiB. Choose another destination.",
  EXDEV: "Those paths are on different filesystems. Choose a destination that is not a mount point itself.",
  EBUSY: "That path is a mount point, or is in use. Choose a path inside it, or another one.",
  EPIPE: "The program reading the output stopped early.",
};

/** Readies an error for the caller: a raw system error gets a class and a next step, and a hint the caller's words. */
export function explained(error: unknown): unknown {
  if (error instanceof MsbsnapError) {
    const hint = inCallersWords(error.hint);
    return hint === error.hint ? error : Object.assign(error, { hint, message: `${error.problem}. ${hint}` });
  }
  if (!(error instanceof Error && "syscall" in error && "code" in error)) return error;
  const hint = STORAGE_HINTS[String(error.code)] ?? "Check that path and try again.";
  return new StorageError(error.message, hint, { cause: error });
}
