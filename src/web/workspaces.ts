import { type Context, Hono } from "hono";
import * as v from "valibot";
import { profileStatus, readBuildLog, Workspace, type WorkspaceRecipe, type WorkspaceRecord } from "../sdk/index.js";
import type { Builds } from "./builds.js";
import type { InstructionsJson, StatusJson, WorkspaceJson } from "./contract.js";
import { RequestError } from "./errors.js";
import { bodyOf, type Env, streamed, takesQuery } from "./http.js";

const TEXT = "text/plain; charset=utf-8";

const RecipeBody = v.looseObject({ revision: v.optional(v.pipe(v.number(), v.safeInteger())) });
const BuildBody = v.strictObject({ force: v.optional(v.boolean(), false) });
/** Ignored in a body, so that an answer can be edited and sent back. */
const DERIVED = ["id", "revision", "createdAt", "updatedAt", "snapshot", "build"];

export function workspaceRoutes(builds: Builds): Hono<Env> {
  const json = (workspace: WorkspaceRecord): WorkspaceJson => {
    const { snapshot } = workspace;
    return {
      ...workspace,
      snapshot: snapshot && { id: snapshot.digest, generatedAt: snapshot.builtAt, ...snapshot },
      build: builds.latest(workspace)?.status ?? null,
    };
  };

  return new Hono<Env>()
    .get("/", takesQuery(), async (c) => c.json({ workspaces: (await Workspace.list()).map(json) }))
    .post("/", async (c) => c.json(json(await Workspace.create(recipeOf(await bodyOf(c, RecipeBody)))), 201))
    .get("/:id", takesQuery(), async (c) => c.json(json(await requestedWorkspace(c))))
    .put("/:id", async (c) => {
      const body = await bodyOf(c, RecipeBody);
      return c.json(json(await Workspace.update(c.req.param("id"), recipeOf(body), { revision: body.revision })));
    })
    .delete("/:id", takesQuery("revision"), async (c) => {
      await builds.forget(await Workspace.remove(c.req.param("id"), { revision: revisionOf(c) }));
      return c.json({ deleted: true });
    })
    .get("/:id/status", takesQuery(), async (c) => {
      const status: StatusJson = await profileStatus(builds.profile, { workspace: (await requestedWorkspace(c)).id });
      return c.json(status);
    })
    .get("/:id/instructions", takesQuery(), async (c) => {
      const instructions: InstructionsJson[] = await Workspace.instructions(c.req.param("id"));
      return c.json({ instructions });
    })
    .post("/:id/build", async (c) => {
      const { force } = await bodyOf(c, BuildBody);
      return c.json(builds.start(await requestedWorkspace(c), force).status, 202);
    })
    .delete("/:id/build", takesQuery(), async (c) => {
      const build = builds.latest(await requestedWorkspace(c));
      if (!build)
        throw new RequestError(404, "not_found", "This server has started no build of it", "Start one first.");
      await build.cancel();
      return c.json(build.status);
    })
    .get("/:id/log", takesQuery(), async (c) => {
      const workspace = await requestedWorkspace(c);
      const build = builds.latest(workspace);
      if (build) return streamed(c, build.follow(c.var.signal), TEXT);
      return c.text((await readBuildLog(builds.profile, { workspace: workspace.id })) ?? "");
    });
}

function requestedWorkspace(c: Context<Env, "/:id">): Promise<WorkspaceRecord> {
  return Workspace.get(c.req.param("id"));
}

/** The SDK checks the rest. */
function recipeOf(body: object): WorkspaceRecipe {
  return Object.fromEntries(Object.entries(body).filter(([key]) => !DERIVED.includes(key))) as WorkspaceRecipe;
}

function revisionOf(c: Context<Env>): number | undefined {
  const text = c.req.query("revision");
  if (text === undefined) return undefined;
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new RequestError(400, "invalid_argument", "The revision is not a whole number", "Give the one that you read.");
}
