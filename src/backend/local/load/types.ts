import type { OperationOptions } from "../../../progress.js";
import type { GroupOptions } from "../../../store/types.js";

export interface ReadArchiveOptions extends OperationOptions {
  /** Accept a zstd window of up to 2 to this power, 27 to 31. Reading can take that much memory. */
  maxWindowLog?: number;
}

export interface LoadOptions extends ReadArchiveOptions, GroupOptions {
  /** Store it under this name in place of the one in the archive. */
  name?: string;
  /** Replace a different snapshot of that name. */
  force?: boolean;
  /** False skips the check of the recorded hash, to salvage a damaged snapshot. */
  verify?: boolean;
  /** Refuse the archive unless this is its archive digest, or its snapshot's digest and that covers all that it holds. */
  expect?: string;
  /** Also install a disk or an image that the expected digest does not cover. */
  allowUnrecorded?: boolean;
}
