import { Hono } from "hono";
import * as v from "valibot";
import { buildState, profileStatus, Workspace, type WorkspaceRecipe, type WorkspaceRecord } from "../sdk/index.js";
import type { Builds } from "./builds.js";
import type { InstructionsJson, WorkspaceJson } from "./contract.js";
import { RequestError } from "./errors.js";
import { bodyOf, type Env, flagOf, streamed, takesQuery } from "./http.js";

const TEXT = "text/plain; charset=utf-8";

const RecipeBody = v.looseObject({ revision: v.optional(v.pipe(v.number(), v.safeInteger())) });
const BuildBody = v.strictObject({ force: v.optional(v.boolean(), false) });
/** Ignored in a body, so that an answer can be edited and sent back. */
const DERIVED = ["id", "revision", "createdAt", "updatedAt", "snapshot", "build", "status", "error"];

export function workspaceRoutes(builds: Builds): Hono<Env> {
  /** The recipe, its freshness, its snapshot and its build come from one reading, so they agree. */
  const json = async (known: WorkspaceRecord, log = false): Promise<WorkspaceJson> => {
    const own = builds.running(known.id)?.status;
    const state = await buildState(builds.profile, { workspace: known.id, log });
    const { workspace, status, error } = state;
    const snapshot = status ? state.snapshot : (workspace ?? known).snapshot;
    // A build is stored a moment after it starts.
    const unstored = state.build?.state === "running" ? undefined : (own ?? builds.unstored(known.id, state));
    const build = unstored ? { ...unstored, current: true, log: null } : state.build;
    return {
      ...(workspace ?? known),
      status,
      error,
      snapshot: snapshot && { id: snapshot.digest, generatedAt: snapshot.builtAt, ...snapshot },
      build: build && { ...build, cancellable: own !== undefined },
    };
  };

  return new Hono<Env>()
    .get("/", takesQuery(), async (c) =>
      c.json({ workspaces: await Promise.all((await Workspace.list()).map((each) => json(each))) }),
    )
    .post("/", async (c) => c.json(await json(await Workspace.create(recipeOf(await bodyOf(c, RecipeBody)))), 201))
    .get("/:id", takesQuery("log"), async (c) =>
      c.json(await json(await Workspace.get(c.req.param("id")), flagOf(c, "log"))),
    )
    .put("/:id", async (c) => {
      const body = await bodyOf(c, RecipeBody);
      return c.json(await json(await Workspace.update(c.req.param("id"), recipeOf(body), { revision: body.revision })));
    })
    .delete("/:id", takesQuery("revision"), async (c) => {
      const { id } = await Workspace.remove(c.req.param("id"), { revision: revisionOf(c.req.query("revision")) });
      await builds.running(id)?.cancel();
      return c.json({ deleted: true });
    })
    .get("/:id/status", takesQuery(), async (c) =>
      c.json(await profileStatus(builds.profile, { workspace: c.req.param("id") })),
    )
    .get("/:id/instructions", takesQuery("snapshot"), async (c) => {
      const { id, snapshot } = await json(await Workspace.get(c.req.param("id")));
      const wanted = c.req.query("snapshot");
      if (wanted !== undefined && wanted !== snapshot?.id)
        throw new RequestError(409, "stale_snapshot", "The Workspace has another snapshot by now", "Read it again.");
      const instructions: InstructionsJson[] = snapshot
        ? await Workspace.instructions(id, { snapshot: snapshot.id })
        : [];
      return c.json({ instructions });
    })
    .post("/:id/build", async (c) => {
      const { force } = await bodyOf(c, BuildBody);
      return c.json(builds.start(await Workspace.get(c.req.param("id")), force).status, 202);
    })
    .delete("/:id/build", takesQuery(), async (c) => {
      // By its id, a build is found even if its Workspace has just been removed.
      const own = builds.running(c.req.param("id")) ?? builds.running((await Workspace.get(c.req.param("id"))).id);
      if (own) return c.json(await own.cancel());
      const { build } = await json(await Workspace.get(c.req.param("id")));
      if (build && build.state !== "running") return c.json(build);
      const hint = build ? "Stop the program that started it." : "Start one first.";
      throw new RequestError(404, "not_found", "This server has started no build of it", hint);
    })
    .get("/:id/log", takesQuery(), async (c) => {
      const workspace = await Workspace.get(c.req.param("id"));
      const own = builds.running(workspace.id);
      if (own) return streamed(c, own.follow(c.var.signal), TEXT);
      const { build } = await json(workspace, true);
      return c.text(build?.log || (build?.error?.message ?? ""));
    });
}

/** The SDK checks the rest. */
function recipeOf(body: object): WorkspaceRecipe {
  return Object.fromEntries(Object.entries(body).filter(([key]) => !DERIVED.includes(key))) as WorkspaceRecipe;
}

function revisionOf(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new RequestError(400, "invalid_argument", "The revision is not a whole number", "Give the one that you read.");
}
