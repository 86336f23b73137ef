import type { SnapshotRecord } from "../../backend.js";

export interface RemoteSnapshot {
  readonly snapshot: SnapshotRecord;
  readonly names: readonly string[];
  readonly pushedAt: string | null;
  /** About what it would take, with its image, on a remote of its own. For layout 1, the size of its archives. */
  readonly bytes: number;
  readonly hasImage: boolean;
  readonly layout: 1 | 2;
}

export interface RemoteUsage {
  /** In its one spelling. */
  readonly remote: string;
  /** One for each digest, newest first. */
  readonly snapshots: readonly RemoteSnapshot[];
  /** What the remote's data takes, with what a prune would free. */
  readonly storedBytes: number;
  /** What its snapshots would take if they shared nothing. */
  readonly unsharedBytes: number;
}
