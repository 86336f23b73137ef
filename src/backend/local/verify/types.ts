import type { SnapshotRecord } from "../../backend.js";
import type { ReadArchiveOptions } from "../load/types.js";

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
