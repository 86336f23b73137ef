export const WORKSPACE_ROOT = "/workspace";

export type RepoProvider = "github" | "gitlab" | "git";

export interface WorkspaceRepo {
  readonly provider: RepoProvider;
  /** `owner/name`, or for `git` a URL or an absolute path. */
  readonly repo: string;
  /** A branch, a tag or a full commit id. The default is the repository's default branch. */
  readonly ref?: string | null;
}

export interface WorkspaceRecipe {
  readonly name: string;
  readonly repos: readonly WorkspaceRepo[];
  readonly setupScript?: string | null;
}

export interface Checkout extends WorkspaceRepo {
  readonly ref: string | null;
  /** Relative to `WORKSPACE_ROOT` in the sandbox. */
  readonly checkoutPath: string;
}

export interface WorkspaceSnapshot {
  readonly digest: string;
  readonly name: string;
  readonly builtAt: string;
  readonly buildDurationMs: number;
  readonly profileHash: string;
}

export interface WorkspaceRecord extends WorkspaceRecipe {
  readonly id: string;
  /** Starts at 1 and rises with each edit. A build leaves it alone. */
  readonly revision: number;
  readonly repos: readonly Checkout[];
  readonly setupScript: string | null;
  readonly createdAt: string;
  readonly updatedAt: string;
  /** What `ensure` last gave for these repositories and this script. */
  readonly snapshot: WorkspaceSnapshot | null;
}

export interface RevisionOptions {
  /** The revision that the caller read. The call is refused if the Workspace has been edited since. */
  readonly revision?: number;
}

/** A checkout's `AGENTS.md`. */
export interface AgentInstructions {
  /** The checkout's absolute path in the sandbox. */
  readonly directory: string;
  readonly text: string;
  /** The file is longer than `text`, which is its first mebibyte. */
  readonly truncated: boolean;
}
