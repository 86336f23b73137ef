// The JSON that the dashboard relies on. It imports nothing, so that browser code is checked without Node's types.

export interface ErrorJson {
  readonly code: string;
  readonly message: string;
  readonly hint: string | null;
  /** The part of a recipe that is wrong, such as `repos.1.repo`, and why. */
  readonly field?: { readonly path: string; readonly reason: string };
}

export interface ServerJson {
  readonly hasRemote: boolean;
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
  /** The parent that it names and this home lacks. */
  readonly missingParent: string | null;
  readonly name: string | null;
  readonly group: string | null;
  readonly head: boolean;
  readonly pinned: boolean;
  readonly digest: string;
  readonly reference: string;
  readonly parent: string | null;
  readonly generation: string;
  readonly scope: string;
  readonly format: string;
  readonly fstype: string;
  readonly sizeBytes: number | null;
  readonly allocatedBytes: number | null;
  /** The part of that which other snapshots hold too. */
  readonly sharedBytes?: number | null;
  /** Its part of the total, in which a shared layer counts once. */
  readonly countedBytes?: number | null;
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
  readonly allocatedBytes: number;
  readonly mode: number;
  readonly uid: number;
  readonly gid: number;
  readonly modifiedAt: string;
  readonly target: string | null;
  readonly opaque: boolean;
}

export interface ListingJson {
  /** What the path itself names. */
  readonly entry: FileJson;
  readonly files: readonly FileJson[];
}

export interface FoundJson {
  readonly files: readonly FileJson[];
  /** The search stopped at its limit. */
  readonly more: boolean;
}

export interface SpaceJson {
  readonly path: string;
  /** A file's type, or `rest` for the `count` smallest entries of the folder at `path`. */
  readonly type: string;
  readonly allocatedBytes: number;
  readonly count?: number;
  readonly children: readonly SpaceJson[];
}

export interface HunkJson {
  readonly oldStart: number;
  readonly newStart: number;
  /** As in a unified diff, each begins with a space, `-`, `+` or `\`. */
  readonly lines: readonly string[];
}

export interface TextChangeJson {
  readonly kind: "text" | "binary" | "too_large" | "unavailable";
  readonly hunks: readonly HunkJson[];
}

export interface DiffJson {
  readonly changes: readonly ChangeJson[];
  /** What was not compared, and why. */
  readonly notes: readonly string[];
}

export interface ChangeJson {
  readonly path: string;
  readonly change: "added" | "changed" | "deleted";
  /** Null for a path that only the image holds. */
  readonly type: string | null;
  /** Null where that snapshot has no regular file of its own. */
  readonly sizeBefore: number | null;
  readonly sizeAfter: number | null;
  /** Only where that snapshot has a symlink. */
  readonly targetBefore?: string;
  readonly targetAfter?: string;
  /** Only on `/`, when the two stand on different images. */
  readonly images?: Readonly<Record<"before" | "after", { readonly ref: string; readonly digest: string }>>;
}

export interface CheckJson {
  readonly status: "verified" | "unrecorded";
  readonly checked: readonly string[];
  readonly notChecked: readonly string[];
  readonly missing: readonly string[];
}

export interface RemoteJson {
  readonly remote: string;
  readonly storedBytes: number;
  /** What its snapshots would take if each were stored alone. */
  readonly unsharedBytes: number;
  readonly snapshots: ReadonlyArray<{
    readonly snapshot: Pick<SnapshotJson, "digest" | "createdAt" | "imageRef" | "labels" | "condition" | "damage">;
    readonly names: readonly string[];
    readonly bytes: number;
    /** The id of a sound copy in this home. */
    readonly localId: string | null;
  }>;
  readonly onlyHere: readonly SnapshotJson[];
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
  readonly status: StatusJson | null;
  /** Why there is no `status`. */
  readonly error: ErrorJson | null;
}

export interface BuildJson extends OutcomeJson {
  /** False if it used another recipe or profile than today's. */
  readonly current: boolean;
  /** This server is running it. */
  readonly cancellable: boolean;
  readonly log: string | null;
}

export interface OutcomeJson {
  readonly state: "running" | "succeeded" | "failed" | "cancelled" | "interrupted";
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
  readonly truncated: boolean;
}

export const EVENTS_TYPE = "application/x-ndjson";
/** What RFC 6750 lets a bearer token be. */
export const TOKEN_FORM = /^[\w.~+/-]+=*$/;
