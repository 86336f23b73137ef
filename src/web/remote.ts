import { Hono } from "hono";
import { remoteUsage } from "../sdk/index.js";
import type { RemoteJson } from "./contract.js";
import { RequestError } from "./errors.js";
import { type Env, takesQuery } from "./http.js";
import { listSnapshots } from "./listing.js";

/** Only the remote that the server was started with is read. A request cannot name another. */
export function remoteRoutes(remote: string | undefined): Hono<Env> {
  return new Hono<Env>().get("/", takesQuery(), async (c) => {
    if (remote === undefined)
      throw new RequestError(404, "not_found", "This server was given no remote", "Start it with --remote REMOTE.");
    const [usage, local] = await Promise.all([remoteUsage(remote, { signal: c.var.signal }), listSnapshots()]);
    const here = new Map(local.filter(({ damage }) => !damage).map(({ digest, id }) => [digest, id]));
    const there = new Set(usage.snapshots.flatMap(({ snapshot }) => (snapshot.damage ? [] : snapshot.digest)));
    return c.json({
      ...usage,
      snapshots: usage.snapshots.map((each) => ({ ...each, localId: here.get(each.snapshot.digest) ?? null })),
      onlyHere: local.filter(({ digest }) => !there.has(digest)),
    } satisfies RemoteJson);
  });
}
