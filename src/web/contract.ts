// The JSON that the dashboard relies on. It imports nothing, so that browser code is checked without Node's types.

export interface ErrorJson {
  readonly code: string;
  readonly message: string;
  readonly hint: string | null;
}

export interface ProgressJson {
  readonly phase: string;
  readonly done: number;
  readonly total: number;
}

/** A line of a long operation's answer. The last is its result or its error. */
export type EventJson<Result> = { progress: ProgressJson } | { result: Result } | { error: ErrorJson };

export interface SnapshotJson {
  /** Unlike a name or a digest, every snapshot has one, and two copies have two. */
  readonly id: string;
  readonly parentId: string | null;
  readonly name: string | null;
  readonly digest: string;
  readonly reference: string;
  readonly parent: string | null;
  readonly generation: string;
  readonly scope: string;
  readonly format: string;
  readonly fstype: string;
  readonly sizeBytes: number | null;
  readonly allocatedBytes: number | null;
  readonly imageRef: string;
  readonly imageManifestDigest: string;
  readonly createdAt: string;
  readonly labels: ReadonlyArray<readonly [string, string]>;
  readonly sourceSandbox: string | null;
  readonly integrity: { readonly algorithm: string; readonly digest: string } | null;
  readonly condition: "ready" | "damaged" | "unreadable" | "too_new";
  /** Why it is not `ready`, or null. */
  readonly damage: string | null;
}

export interface FileJson {
  readonly path: string;
  readonly type: string;
  readonly sizeBytes: number;
  readonly mode: number;
  readonly uid: number;
  readonly gid: number;
  readonly modifiedAt: string;
  readonly target: string | null;
  readonly opaque: boolean;
}

export interface ChangeJson {
  readonly path: string;
  readonly change: "added" | "changed" | "deleted";
  /** Null for a path that only the image holds. */
  readonly type: string | null;
  /** Null where that snapshot has no regular file of its own. */
  readonly sizeBefore: number | null;
  readonly sizeAfter: number | null;
  /** Only on `/`, when the two stand on different images. */
  readonly images?: Readonly<Record<"before" | "after", { readonly ref: string; readonly digest: string }>>;
}

export interface CheckJson {
  readonly status: "verified" | "unrecorded";
  readonly checked: readonly string[];
  readonly notChecked: readonly string[];
  readonly missing: readonly string[];
}

export interface RepoJson {
  readonly provider: string;
  readonly repo: string;
  readonly ref: string | null;
}

export interface WorkspaceJson {
  readonly id: string;
  readonly name: string;
  readonly revision: number;
  readonly repos: ReadonlyArray<RepoJson & { readonly checkoutPath: string }>;
  readonly setupScript: string | null;
  readonly snapshot: {
    /** The snapshot's digest. */
    readonly id: string;
    readonly name: string;
    readonly generatedAt: string;
    readonly buildDurationMs: number;
    readonly profileHash: string;
  } | null;
  readonly build: BuildJson | null;
}

export interface BuildJson {
  readonly state: "running" | "succeeded" | "failed" | "cancelled";
  readonly startedAt: string;
  readonly finishedAt: string | null;
  readonly error: ErrorJson | null;
}

export interface StatusJson {
  readonly fresh: boolean;
  readonly reason: string | null;
  readonly changes: readonly string[];
}

export interface InstructionsJson {
  readonly directory: string;
  readonly text: string;
}

export const EVENTS_TYPE = "application/x-ndjson";
/** What RFC 6750 lets a bearer token be. */
export const TOKEN_FORM = /^[\w.~+/-]+=*$/;
