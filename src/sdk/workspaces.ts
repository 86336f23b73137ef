import type { Home } from "../msb/home.js";
import type * as Database from "../workspace/workspaces.js";
import type { AgentInstructions, RevisionOptions, WorkspaceRecipe, WorkspaceRecord } from "../workspace/types.js";
import { checkArgument, checkOptions } from "./options.js";
import { withHome } from "./target.js";

export {
  InvalidWorkspaceError,
  StaleRevisionError,
  WorkspaceNameTakenError,
  WorkspaceNotFoundError,
} from "../workspace/errors.js";
export type {
  AgentInstructions,
  Checkout,
  RepoProvider,
  RevisionOptions,
  WorkspaceRecipe,
  WorkspaceRecord,
  WorkspaceRepo,
  WorkspaceSnapshot,
} from "../workspace/types.js";

/** Named recipes of repositories and a setup script. `ensure(profile, { workspace })` builds one. */
export class Workspace {
  private constructor() {}

  /** Checks the whole recipe, so it may come straight from a request. */
  static create(recipe: WorkspaceRecipe): Promise<WorkspaceRecord> {
    return withDatabase((database, home) => database.createWorkspace(home, recipe));
  }

  /** In the order of their names. */
  static list(): Promise<WorkspaceRecord[]> {
    return withDatabase((database, home) => database.listWorkspaces(home));
  }

  static async get(nameOrId: string): Promise<WorkspaceRecord> {
    checkCall(nameOrId);
    return withDatabase((database, home) => database.getWorkspace(home, nameOrId));
  }

  /** Replaces the whole recipe. The recorded snapshot is kept only if the repositories and the script are. */
  static async update(
    nameOrId: string,
    recipe: WorkspaceRecipe,
    options: RevisionOptions = {},
  ): Promise<WorkspaceRecord> {
    checkCall(nameOrId, options);
    return withDatabase((database, home) => database.updateWorkspace(home, nameOrId, recipe, options));
  }

  /** Gives what was removed. Its snapshots stay. */
  static async remove(nameOrId: string, options: RevisionOptions = {}): Promise<WorkspaceRecord> {
    checkCall(nameOrId, options);
    return withDatabase((database, home) => database.removeWorkspace(home, nameOrId, options));
  }

  /** The first mebibyte of each checkout's `AGENTS.md`, from the recorded snapshot or the one with that digest. Empty if there is none. */
  static async instructions(
    nameOrId: string,
    options: { readonly snapshot?: string } = {},
  ): Promise<AgentInstructions[]> {
    checkCall(nameOrId);
    checkOptions(options, { snapshot: "text" });
    return withHome("workspace", async (home) =>
      (await import("../workspace/instructions.js")).readInstructions(home, nameOrId, options.snapshot),
    );
  }
}

function checkCall(nameOrId: string, options: RevisionOptions = {}): void {
  checkArgument("The Workspace's name", nameOrId, "text");
  checkOptions(options, { revision: "number" });
}

function withDatabase<Result>(work: (database: typeof Database, home: Home) => Promise<Result>): Promise<Result> {
  return withHome("workspace", async (home) => work(await import("../workspace/workspaces.js"), home));
}
