import type { OperationOptions } from "../../../progress.js";

export interface CommitOptions extends OperationOptions {
  /** The image's name, as `NAME:TAG`. By default it is `localhost/` and the snapshot's name. */
  tag?: string;
  /** Replace a file that is in the way. */
  force?: boolean;
  /** False skips the check of the known hashes, to salvage a damaged snapshot. */
  verify?: boolean;
}

export interface CommitResult {
  readonly tag: string;
  /** Of the image's manifest. The tag is no part of it. */
  readonly manifestDigest: string;
  /** Of the image's configuration. Docker's classic image store shows it as the image's id. */
  readonly configDigest: string;
  /** The digests of the layers, lowest first. */
  readonly layers: readonly string[];
  readonly path: string | null;
  readonly archiveBytes: number;
  readonly notes: readonly string[];
}
