import type { OperationOptions } from "../../../progress.js";
import type { MsbGeneration } from "../../../store/types.js";

export interface SaveOptions extends OperationOptions {
  /** Put every ancestor in the archive too. */
  withParents?: boolean;
  /** Put the cached image in the archive, so that it boots offline. */
  withImage?: boolean;
  /** Write this generation's format, in place of the snapshot's own. */
  msb?: MsbGeneration;
  /** Hold only this many of the newest layers of a 0.7 snapshot. The receiver must have the others. */
  lastLayers?: number;
  /** Do not compress. A path that ends in `.tar` implies it. */
  plainTar?: boolean;
  /** A zstd level, 1 to 19, in place of the tuned default. */
  level?: number;
  /** False skips the check of the recorded hash, to salvage a damaged snapshot. */
  verify?: boolean;
}

export interface SaveResult {
  /** The digest that the archive holds, which is new if the snapshot was converted. */
  readonly digest: string;
  readonly path: string | null;
  readonly archiveBytes: number;
  /** Pins every member of the archive, and the name in it. `expect` takes it. It is not the hash of the file. */
  readonly archiveDigest: string;
  readonly notes: readonly string[];
}
