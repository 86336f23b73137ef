import type { OperationOptions } from "../progress.js";
import type { GroupOptions } from "../store/types.js";

export interface OnRemote {
  /** Work on the snapshots of this remote, in place of the home's. They are named by name, digest or digest prefix. */
  remote?: string;
}

export interface PushOptions extends OperationOptions {
  /** Its name on the remote, in place of its own. */
  name?: string;
  /** Take the name from a different snapshot, which stays on the remote under its digest. */
  force?: boolean;
  /** False leaves the base image out. */
  image?: boolean;
  /** Send every block of it and of its image, even those that the remote has. */
  resend?: boolean;
  /** Make a folder remote even where its parent is absent, or where this home has used one that is now gone. */
  create?: boolean;
}

export interface PushResult {
  /** Its digest on the remote, which is new only if it was in the legacy format. */
  readonly digest: string;
  /** Pins all that a pull of it installs: its descriptor, its disk, its name and the files of its image. */
  readonly archiveDigest: string;
  readonly name: string | null;
  readonly remote: string;
  /** What was sent of the snapshot. `delta`: the remote had some of its blocks. `nothing`: the remote had it. */
  readonly sent: "whole" | "delta" | "nothing";
  /** Always null: no snapshot is stored against another. */
  readonly base: string | null;
  /** The image included. */
  readonly bytesSent: number;
  readonly notes: readonly string[];
}

export interface PullOptions extends OperationOptions, GroupOptions {
  /** Store it under this name in place of the remote's. */
  name?: string;
  /** Replace a different snapshot of that name. */
  force?: boolean;
  /** False leaves the base image out. */
  image?: boolean;
  /** Refuse the snapshot unless this is the `archiveDigest` that `push` gave, or its own digest. */
  expect?: string;
  /** Also install a disk, an image or labels that the expected digest does not cover. */
  allowUnrecorded?: boolean;
}
