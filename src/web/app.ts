import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { type Handler, Hono } from "hono";
import type { Builds } from "./builds.js";
import { contentRoutes } from "./contents.js";
import type { ServerJson } from "./contract.js";
import { Downloads } from "./downloads.js";
import { reported, RequestError, statusOf } from "./errors.js";
import { bearerOf, holdersOnly, ownPageOnly, refuseToken, strictHeaders } from "./guards.js";
import { type Env, takesQuery } from "./http.js";
import { remoteRoutes } from "./remote.js";
import { snapshotRoutes } from "./snapshots.js";
import type { Tokens } from "./tokens.js";
import { workspaceRoutes } from "./workspaces.js";

export function createApp(tokens: Tokens, builds: Builds, remote: string | undefined): Hono<Env> {
  const downloads = new Downloads();
  const app = new Hono<Env>({ strict: false });

  app.use((c, next) => {
    const request = new AbortController();
    c.env.outgoing.once("close", () => request.abort());
    c.set("signal", request.signal);
    c.header("Cache-Control", "no-store");
    return next();
  });
  app.use(strictHeaders, ownPageOnly);
  app.use("/api/*", holdersOnly(tokens));

  app.post("/api/session", takesQuery(), (c) => c.json({ token: tokens.trade(bearerOf(c)) ?? refuseToken(c) }));
  app.get("/api/server", takesQuery(), (c) => c.json({ hasRemote: remote !== undefined } satisfies ServerJson));
  app.route("/api/snapshots", snapshotRoutes());
  app.route("/api/snapshots", contentRoutes(downloads));
  app.route("/api/remote", remoteRoutes(remote));
  app.route("/api/workspaces", workspaceRoutes(builds));
  app.get("/downloads/:ticket", (c) => downloads.redeem(c, c.req.param("ticket")));

  // These hold no data, so they need no token.
  app.on("GET", ["/", "/snapshots/*", "/system/workspaces/*", "/remote"], asset("index.html", "text/html"));
  app.get("/main.js", asset("main.js", "text/javascript"));
  app.get("/style.css", asset("style.css", "text/css"));
  app.get("/icon.svg", asset("icon.svg", "image/svg+xml"));

  app.notFound((c) => {
    throw new RequestError(
      404,
      "not_found",
      `There is no route ${c.req.method} ${c.req.path}`,
      "See docs/dashboard.md.",
    );
  });
  app.onError((error, c) => c.json({ error: reported(error, c.var.signal) }, statusOf(error)));
  return app;
}

/** The build puts the dashboard beside this module's bundle. */
function asset(name: string, type: string): Handler<Env> {
  const file = join(import.meta.dirname, "dashboard", name);
  return async (c) => c.body(await readFile(file, "utf8"), 200, { "Content-Type": `${type}; charset=utf-8` });
}
