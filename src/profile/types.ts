import type { OperationOptions } from "../progress.js";
import type { WorkspaceRecord, WorkspaceSnapshot } from "../workspace/types.js";

export type Dependency =
  | { readonly type: "npm"; readonly package: string; readonly version?: string }
  | { readonly type: "system"; readonly package: string }
  | { readonly type: "system"; readonly url: string; readonly sha256: string };

export interface PostinstallCommand {
  readonly cmd: string;
  readonly args?: readonly string[];
  /** Run it as root, whoever the image's user is. */
  readonly sudo?: boolean;
  /** It gives the same result every time, so age is no reason to run it again. */
  readonly pinned?: boolean;
}

export interface ProfileFile {
  /** A file on this machine, relative to the file that declares it. */
  readonly source: string;
  /** Its absolute path in the sandbox. */
  readonly path: string;
}

/** What a baseline, a plugin or the profile itself asks for. */
export interface Declarations {
  readonly name?: string;
  readonly dependencies?: readonly Dependency[];
  readonly postinstall?: readonly PostinstallCommand[];
  readonly files?: readonly ProfileFile[];
  readonly env?: Readonly<Record<string, string>>;
}

export type PullPolicy = "always" | "if-missing" | "never";

export interface Profile extends Declarations {
  readonly image: string;
  /** Declarations, or the path of a file that holds them. */
  readonly baseline?: string | Declarations;
  readonly plugins?: readonly (string | Declarations)[];
  readonly pullPolicy?: PullPolicy;
  /** Whether the builder can reach the network. */
  readonly network?: boolean;
  readonly diskMiB?: number;
  /** How long each step may take, as in `"30m"`. */
  readonly stepTimeout?: string;
}

/** A profile, or the path of a file that holds one. */
export type ProfileSource = string | Profile;

export type EnsureOutcome = "no_profile" | "cache_hit" | "cache_hit_after_lock_wait" | "rebuilt" | "forced_rebuild";
export type RebuildReason = "cache_miss" | "floating_stale" | "force_rebuild" | "snapshot_missing";

/** A Workspace's snapshot is built in a second stage, on top of the profile's. */
export type StageKind = "profile" | "workspace";

export type EnsurePhase = { readonly stage: StageKind; readonly profileHash: string } & (
  | { readonly phase: "resolve_start"; readonly inputs: readonly string[] }
  | { readonly phase: "cache_hit" }
  | { readonly phase: "waiting_for_lock"; readonly holder: string }
  | { readonly phase: "building_snapshot"; readonly reason: RebuildReason; readonly changes: readonly string[] }
  | { readonly phase: "build_complete"; readonly buildDurationMs: number }
);

export interface StatusOptions {
  /** A Workspace's name or id. */
  readonly workspace?: string;
  /** Where a fleet keeps its snapshots. The default is `MSBSNAP_REMOTE`. It is used only with `REDIS_URL`. */
  readonly remote?: string;
}

export interface EnsureOptions extends StatusOptions, OperationOptions {
  /** Build even though there is a fresh snapshot. With `workspace`, only the Workspace's stage is forced. */
  readonly force?: boolean;
  /** When a build fails and there is an older snapshot of the same inputs, give that one. Not with `force`. */
  readonly allowStale?: boolean;
  readonly onPhase?: (phase: EnsurePhase) => void;
  /** Gets each line of the build's log as it is written. */
  readonly onLog?: (line: string) => void;
}

export interface EnsureResult {
  readonly outcome: EnsureOutcome;
  /** Why the snapshot at hand on arrival would not do. Null when it did. */
  readonly reason: RebuildReason | null;
  /** The inputs behind `reason`, in words. */
  readonly changes: readonly string[];
  readonly image: string;
  /** This field and those down to `buildDurationMs` are null for `no_profile`. */
  readonly profileHash: string | null;
  readonly name: string | null;
  readonly digest: string | null;
  readonly path: string | null;
  readonly builtAt: string | null;
  readonly buildDurationMs: number | null;
  /** The version that each named package resolved to, under keys such as `npm typescript`. */
  readonly versions: Readonly<Record<string, string>>;
  /** The inputs that can give another result tomorrow. */
  readonly floating: readonly string[];
  /** The failed refresh, when `allowStale` gave the old snapshot. */
  readonly refreshError: string | null;
}

export interface ProfileStatus {
  /** Whether `ensure` would return without building. */
  readonly fresh: boolean;
  readonly reason: RebuildReason | null;
  readonly changes: readonly string[];
  /** Null for an empty profile, and until the image is in the cache. */
  readonly profileHash: string | null;
  /** The snapshot of these very inputs, fresh or not. */
  readonly digest: string | null;
  readonly floating: readonly string[];
}

export interface BuildStateOptions extends StatusOptions {
  /** Also read the build's log. */
  readonly log?: boolean;
}

/** An error as plain data. */
export interface BuildProblem {
  readonly code: string;
  readonly message: string;
  readonly problem: string;
  readonly hint: string;
}

/** One call of `ensure` in this home that pulled, waited, built or failed. */
export interface BuildRecord {
  readonly id: string;
  /** It is `interrupted` if its process died. */
  readonly state: "running" | "succeeded" | "failed" | "cancelled" | "interrupted";
  readonly startedAt: string;
  readonly finishedAt: string | null;
  readonly error: BuildProblem | null;
  /** False if the profile, the Workspace or the image is no longer what this build used. */
  readonly current: boolean;
  /** The last mebibyte, of both stages. Null unless it was asked for. */
  readonly log: string | null;
}

/** A profile or a Workspace as it is now. */
export interface BuildState {
  readonly workspace: WorkspaceRecord | null;
  readonly status: ProfileStatus | null;
  /** Why there is no `status`: a missing or wrong profile, a damaged snapshot, or a fleet that does not answer. */
  readonly error: BuildProblem | null;
  /** The snapshot that `status.digest` names, if this home has it. */
  readonly snapshot: WorkspaceSnapshot | null;
  /** A running build, or else the last of this very recipe, or else the last of any. */
  readonly build: BuildRecord | null;
}
