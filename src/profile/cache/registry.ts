import * as v from "valibot";
import { Sha256 } from "../../artifact/schemas.js";
import type { Backend, SnapshotRecord } from "../../backend/backend.js";
import type { Home } from "../../msb/home.js";
import type { OperationOptions } from "../../progress.js";

export const EntrySchema = v.object({
  name: v.string(),
  digest: Sha256,
  /** For a Workspace, the profile's snapshot that it was built on. */
  parent: v.nullable(v.string()),
  builtAt: v.pipe(v.string(), v.isoTimestamp()),
});

/** The latest build of one hash: enough to judge it without fetching its snapshot. */
export type Entry = v.InferOutput<typeof EntrySchema>;

export const FailureSchema = v.object({ id: v.string(), step: v.string(), problem: v.string(), output: v.string() });

/** The latest failed build of one hash, kept so that those who waited for it do not repeat it. */
export type Failure = v.InferOutput<typeof FailureSchema>;

/** The right to build one hash. */
export interface Lease {
  /** Aborted when the right is lost. That cancels the build, and `ensure` rejects with the signal's reason. */
  readonly signal: AbortSignal;
  /** Makes a snapshot of this home the hash's entry. If it rejects, the snapshot is removed. */
  publish(entry: Entry, options: OperationOptions): Promise<void>;
  fail(failure: Failure): Promise<void>;
  /** Called once, on every path. It does not reject. */
  release(): Promise<void>;
}

/** Knows the snapshot of each hash, and lets one caller at a time build it. Null means absent: other trouble rejects. */
export interface Registry {
  entry(hash: string): Promise<Entry | null>;
  failure(hash: string): Promise<Failure | null>;
  /** Whether `fetch` could bring a snapshot that this home lacks. Changes nothing. */
  hasElsewhere(entry: Entry): Promise<boolean>;
  /** Opens the entry's snapshot in this home, bringing it here first if need be. */
  fetch(entry: Entry, options: OperationOptions): Promise<SnapshotRecord | null>;
  /** Never waits. Gives the lease, or the `holder` that its present owner gave. */
  tryLease(hash: string, holder: string): Promise<Lease | { readonly holder: string }>;
  close(): Promise<void>;
}

export interface RegistryContext {
  readonly backend: Backend;
  readonly home: Home;
}
