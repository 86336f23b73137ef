import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { Database } from "../os/sqlite.js";
import type { Home } from "../msb/home.js";
import { StaleRevisionError, WorkspaceNameTakenError, WorkspaceNotFoundError } from "./errors.js";
import { attemptsFolder, workspacesDatabase } from "../profile/paths.js";
import { workspaceContent } from "../profile/spec/stage.js";
import { transact } from "./database.js";
import { checkRecipe } from "./recipe.js";
import type { RevisionOptions, WorkspaceRecipe, WorkspaceRecord, WorkspaceSnapshot } from "./types.js";

type Row = Omit<WorkspaceRecord, "repos" | "snapshot"> & { readonly repos: string; readonly snapshot: string | null };

export async function listWorkspaces(home: Home): Promise<WorkspaceRecord[]> {
  if (!existsSync(workspacesDatabase(home))) return [];
  return transact(workspacesDatabase(home), (database) =>
    database.prepare<[], Row>("SELECT * FROM workspace ORDER BY name").all().map(fromRow),
  );
}

export function getWorkspace(home: Home, nameOrId: string): Promise<WorkspaceRecord> {
  return transact(workspacesDatabase(home), (database) => expected(database, nameOrId));
}

export async function createWorkspace(home: Home, recipe: WorkspaceRecipe): Promise<WorkspaceRecord> {
  const checked = checkRecipe(recipe);
  const now = new Date().toISOString();
  return transact(workspacesDatabase(home), (database) =>
    put(database, { id: randomUUID(), ...checked, revision: 1, createdAt: now, updatedAt: now, snapshot: null }),
  );
}

export async function updateWorkspace(
  home: Home,
  nameOrId: string,
  recipe: WorkspaceRecipe,
  options: RevisionOptions,
): Promise<WorkspaceRecord> {
  const checked = checkRecipe(recipe);
  return transact(workspacesDatabase(home), (database) => {
    const before = expected(database, nameOrId, options);
    const after = { ...before, ...checked, revision: before.revision + 1, updatedAt: new Date().toISOString() };
    return put(database, sameContent(before, after) ? after : { ...after, snapshot: null });
  });
}

export async function removeWorkspace(
  home: Home,
  nameOrId: string,
  options: RevisionOptions,
): Promise<WorkspaceRecord> {
  const removed = await transact(workspacesDatabase(home), (database) => {
    const workspace = expected(database, nameOrId, options);
    database.prepare("DELETE FROM workspace WHERE id = ?").run(workspace.id);
    return workspace;
  });
  // A build that is still running may write there meanwhile, which is no reason to report that nothing was removed.
  await rm(attemptsFolder(home, removed.id), { recursive: true, force: true }).catch(() => {});
  return removed;
}

/** Does nothing if the Workspace was removed, or given other contents, since `built` was read. */
export async function recordSnapshot(home: Home, built: WorkspaceRecord, snapshot: WorkspaceSnapshot): Promise<void> {
  await transact(workspacesDatabase(home), (database) => {
    const workspace = find(database, built.id);
    if (workspace && sameContent(workspace, built)) put(database, { ...workspace, snapshot });
  });
}

function sameContent(a: WorkspaceRecord, b: WorkspaceRecord): boolean {
  return JSON.stringify(workspaceContent(a)) === JSON.stringify(workspaceContent(b));
}

function find(database: Database, nameOrId: string): WorkspaceRecord | undefined {
  const key = nameOrId.trim().toLowerCase();
  const row = database.prepare<[string], Row>("SELECT * FROM workspace WHERE ? IN (id, name)").get(key);
  return row && fromRow(row);
}

function expected(database: Database, nameOrId: string, { revision }: RevisionOptions = {}): WorkspaceRecord {
  const workspace = find(database, nameOrId);
  if (!workspace) {
    throw new WorkspaceNotFoundError(`There is no Workspace "${nameOrId}"`, "See `msbsnap workspace list`.");
  }
  if (revision !== undefined && revision !== workspace.revision) {
    throw new StaleRevisionError(
      `The Workspace "${workspace.name}" is at revision ${workspace.revision}, not ${revision}`,
      "Read it again, and repeat your change.",
    );
  }
  return workspace;
}

function put(database: Database, workspace: WorkspaceRecord): WorkspaceRecord {
  if ((find(database, workspace.name) ?? workspace).id !== workspace.id) {
    throw new WorkspaceNameTakenError(`There is already a Workspace "${workspace.name}"`, "Choose another name.");
  }
  const { repos, snapshot } = workspace;
  database
    .prepare<Row>(
      `REPLACE INTO workspace (id, name, revision, repos, setupScript, createdAt, updatedAt, snapshot)
       VALUES (:id, :name, :revision, :repos, :setupScript, :createdAt, :updatedAt, :snapshot)`,
    )
    .run({ ...workspace, repos: JSON.stringify(repos), snapshot: snapshot && JSON.stringify(snapshot) });
  return workspace;
}

function fromRow(row: Row): WorkspaceRecord {
  return { ...row, repos: JSON.parse(row.repos), snapshot: row.snapshot === null ? null : JSON.parse(row.snapshot) };
}
