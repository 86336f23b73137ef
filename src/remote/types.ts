import type { OperationOptions } from "../progress.js";

export interface PushOptions extends OperationOptions {
  /** Its name on the remote, in place of its own. */
  name?: string;
  /** Take the name from a different snapshot, which stays on the remote under its digest. */
  force?: boolean;
  /** False leaves the base image out. */
  image?: boolean;
  /** Send a whole archive, and the image, even if the remote has them. This repairs a damaged remote. */
  resend?: boolean;
  /** Make a folder remote even where its parent is absent, or where this home has used one that is now gone. */
  create?: boolean;
}

export interface PushResult {
  /** Its digest on the remote, which is new if the snapshot was converted. */
  readonly digest: string;
  /** Pins all that a pull of it installs: its descriptor, its disk, its name and the files of its image. */
  readonly archiveDigest: string;
  readonly name: string | null;
  readonly remote: string;
  /** What was sent of the snapshot. `nothing`: the remote had it. */
  readonly sent: "whole" | "delta" | "nothing";
  /** The snapshot that its archive on the remote is a delta against. */
  readonly base: string | null;
  /** The image included. */
  readonly bytesSent: number;
  readonly notes: readonly string[];
}

export interface PullOptions extends OperationOptions {
  /** Store it under this name in place of the remote's. */
  name?: string;
  /** Replace a different snapshot of that name. */
  force?: boolean;
  /** False leaves the base image out. */
  image?: boolean;
  /** Refuse the snapshot unless this is the `archiveDigest` that `push` gave, or its own digest. */
  expect?: string;
  /** Also install a disk, an image or an ancestor that the expected digest does not cover. */
  allowUnrecorded?: boolean;
}
