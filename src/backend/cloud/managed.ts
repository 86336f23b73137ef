import * as v from "valibot";
import { digestPrefixOf, UUID } from "../../artifact/names.js";
import { InvalidArgumentError, SnapshotNotFoundError } from "../../errors.js";
import type { SnapshotRecord, Target } from "../backend.js";
import { type CloudClient, isAbsent, route } from "./client.js";
import { CloudError } from "./errors.js";
import { CloudSnapshot, type Found, readReply } from "./replies.js";

const Page = v.object({ data: v.array(CloudSnapshot), next_cursor: v.nullish(v.string()) });
const MAX_PAGES = 10_000;

/** Every snapshot in the cloud's own storage. A page may be empty without being the last. */
export async function listManaged(client: CloudClient): Promise<SnapshotRecord[]> {
  // By reference, since a snapshot made meanwhile can push another onto the next page too.
  const records = new Map<string, SnapshotRecord>();
  const cursors = new Set<string>();
  const query = new URLSearchParams({ limit: "100" });
  for (;;) {
    const { data, next_cursor: cursor } = await client.json(Page, `/v1/snapshots?${query}`);
    for (const { record } of data.map(readReply)) records.set(record.reference, record);
    if (!cursor) return [...records.values()];
    if (cursors.has(cursor) || cursors.size === MAX_PAGES) {
      throw new CloudError("The cloud's list of snapshots does not end", "Try again later.");
    }
    cursors.add(cursor);
    query.set("cursor", cursor);
  }
}

export async function findManaged(client: CloudClient, target: Target): Promise<Found> {
  return readReply(await atRouteOf(client, target, (path) => client.json(CloudSnapshot, path)));
}

export async function removeManaged(client: CloudClient, target: Target): Promise<void> {
  await atRouteOf(client, target, (path) => client.bytes(path, { method: "DELETE" }));
}

async function atRouteOf<Reply>(
  client: CloudClient,
  target: Target,
  send: (path: string) => Promise<Reply>,
): Promise<Reply> {
  for await (const path of routesOf(client, target)) {
    try {
      return await send(path);
    } catch (error) {
      if (!isAbsent(error)) throw error;
    }
  }
  const reference = typeof target === "string" ? target : target.reference;
  throw new SnapshotNotFoundError(`The cloud has no snapshot "${reference}"`, "Run `msbsnap list` to see them.");
}

/** The routes at which the snapshot may be, in the order to try them. */
async function* routesOf(client: CloudClient, target: Target): AsyncGenerator<string> {
  const byId = (id: string): string => route`/v1/snapshots/${id}`;
  if (typeof target !== "string") return yield byId(target.reference);
  if (UUID.test(target)) yield byId(target);
  if (!target.startsWith("sha256:")) yield route`/v1/snapshots/by-name/${target}`;
  // The API has no route for a digest.
  const prefix = digestPrefixOf(target);
  if (!prefix) return;
  const matches = (await listManaged(client)).filter(({ digest }) => digest.startsWith(prefix));
  if (matches.length > 1) {
    throw new InvalidArgumentError(`${target} matches ${matches.length} snapshots`, "Give more digits, or a name.");
  }
  yield* matches.map((record) => byId(record.reference));
}
