// What the local-only operations take and give. Types alone, so that the SDK can name them without loading the code.
import type { Writable } from "node:stream";
import type { OperationOptions } from "../../progress.js";
import type { SnapshotRecord } from "../backend.js";

/** A path, or a stream, which is ended once the archive is whole and destroyed if it cannot be. */
export type ArchiveOutput = string | Writable;
/** A path, or any stream of bytes. */
export type ArchiveInput = string | AsyncIterable<Uint8Array>;

export interface SaveOptions extends OperationOptions {
  /** Put every ancestor in the archive too. */
  withParents?: boolean;
  /** Put the cached image in the archive, so that it boots offline. */
  withImage?: boolean;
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

export interface ReadArchiveOptions extends OperationOptions {
  /** Accept a zstd window of up to 2 to this power, 27 to 31. Reading can take that much memory. */
  maxWindowLog?: number;
}

export interface LoadOptions extends ReadArchiveOptions {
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

export type SnapshotVerifyReport =
  | { readonly digest: string; readonly path: string; readonly upper: { readonly kind: "notRecorded" } }
  | {
      readonly digest: string;
      readonly path: string;
      readonly upper: { readonly kind: "verified"; readonly algorithm: string; readonly digest: string };
    };

export interface CheckOptions extends ReadArchiveOptions {
  /** Count it as damaged unless this is its digest, or an archive's archive digest. */
  expect?: string;
  /** For the whole store: count an empty home, or a remembered folder that is gone, as not found. */
  strict?: boolean;
}

export interface CheckReport {
  /** `unrecorded`: no fault was found, but a disk has no hash to check it against, or `expect` leaves something uncovered. */
  readonly status: "verified" | "unrecorded";
  readonly kind: "snapshot" | "archive";
  readonly snapshot: SnapshotRecord;
  /** Null for a snapshot. */
  readonly archiveDigest: string | null;
  readonly checked: readonly string[];
  readonly notChecked: readonly string[];
  /** What it refers to and this home lacks: its parent or its image. */
  readonly missing: readonly string[];
}

export interface TreeNode {
  readonly snapshot: SnapshotRecord;
  /** 0 for a root. */
  readonly depth: number;
  readonly parentPath: string | null;
  /** The parent that a root names but this home lacks. */
  readonly missingParent: string | null;
}
