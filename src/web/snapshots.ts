import { Hono } from "hono";
import * as v from "valibot";
import {
  checkSnapshot,
  pinSnapshot,
  renameSnapshot,
  Snapshot,
  type SnapshotHandle,
  unpinSnapshot,
} from "../sdk/index.js";
import type { CheckJson, SnapshotJson } from "./contract.js";
import { RequestError } from "./errors.js";
import { bodyOf, type Env, takesQuery, withProgress } from "./http.js";
import { findSnapshot, handleOf, idOf, listSnapshots } from "./listing.js";
import { dependentsOf } from "./references.js";

const NameBody = v.strictObject({ name: v.string() });
const RemoveBody = v.strictObject({ descendants: v.optional(v.array(v.string()), []) });

export function snapshotRoutes(): Hono<Env> {
  return new Hono<Env>()
    .get("/", takesQuery(), async (c) => c.json({ snapshots: await listSnapshots() }))
    .get("/:ref", takesQuery(), async (c) => c.json(findSnapshot(await listSnapshots(), c.req.param("ref"))))
    .post("/:ref/verify", takesQuery(), async (c) => {
      const snapshot = await handleOf(findSnapshot(await listSnapshots(), c.req.param("ref")));
      return withProgress<CheckJson>(c, (options) => checkSnapshot(snapshot, options));
    })
    .put("/:ref/pin", takesQuery(), async (c) => c.json(await change(c.req.param("ref"), pinSnapshot)))
    .delete("/:ref/pin", takesQuery(), async (c) => c.json(await change(c.req.param("ref"), unpinSnapshot)))
    .put("/:ref/name", async (c) => {
      const { name } = await bodyOf(c, NameBody);
      return c.json(await change(c.req.param("ref"), (snapshot) => renameSnapshot(snapshot, name)));
    })
    .delete("/:ref", async (c) => {
      const { descendants } = await bodyOf(c, RemoveBody);
      const going = planRemoval(await listSnapshots(), c.req.param("ref"), descendants);
      for (const snapshot of going) await Snapshot.remove(await handleOf(snapshot));
      return c.json({ removed: going.map(({ id }) => id) });
    });
}

async function change(
  reference: string,
  work: (snapshot: SnapshotHandle) => Promise<SnapshotHandle>,
): Promise<SnapshotJson> {
  const changed = await work(await handleOf(findSnapshot(await listSnapshots(), reference, "change")));
  return findSnapshot(await listSnapshots(), idOf(changed));
}

/** Children first. Nothing goes unless the request names every descendant, and none of them is pinned. */
function planRemoval(all: readonly SnapshotJson[], reference: string, agreedIds: readonly string[]): SnapshotJson[] {
  const snapshot = findSnapshot(all, reference, "change");
  const dependents = dependentsOf(all, snapshot);
  const agreed = new Set(agreedIds);
  const unnamed = dependents.find(({ id }) => !agreed.has(id));
  if (unnamed) {
    const problem = `${nameOf(unnamed)} descends from ${nameOf(snapshot)}, and was not named for removal`;
    throw new RequestError(
      409,
      "snapshot_has_children",
      problem,
      "Nothing was removed. Look at its descendants again.",
    );
  }
  const going = [snapshot, ...dependents].toReversed();
  const pinned = going.find((each) => each.pinned);
  if (pinned) throw new RequestError(409, "snapshot_pinned", `${nameOf(pinned)} is pinned`, "Unpin it first.");
  return going;
}

function nameOf({ name, reference }: SnapshotJson): string {
  return name ?? reference;
}
