import type { OperationOptions } from "../../../progress.js";

export interface CreateArchiveOpts extends OperationOptions {
  /** Do not compress. A path that ends in `.tar` implies it. */
  readonly plainTar?: boolean;
  /** A zstd level, 1 to 19, in place of the tuned default. */
  readonly level?: number;
  /** Include the image, so that it boots offline. */
  readonly withImage?: boolean;
}

/** A snapshot that was captured straight into an archive. */
export interface SnapshotArchive {
  /** The `snap_…` id under which msb 0.7 knows it. */
  readonly id: string;
  readonly descriptorDigest: string;
  /** Null for a stream. */
  readonly path: string | null;
  readonly archiveBytes: number;
  /** Covers all that the archive holds. */
  readonly archiveDigest: string;
  readonly notes: readonly string[];
}
