import { hash } from "node:crypto";
import { type Context, Hono } from "hono";
import * as v from "valibot";
import {
  checkSnapshot,
  diffSnapshots,
  type FileChange,
  type FileEntry,
  InvalidArgumentError,
  listFiles,
  Snapshot,
  type SnapshotHandle,
  SnapshotNotFoundError,
  snapshotTree,
} from "../sdk/index.js";
import type { ChangeJson, CheckJson, FileJson, SnapshotJson } from "./contract.js";
import { type Downloads, sendFile } from "./downloads.js";
import { bodyOf, type Env, takesQuery, withProgress } from "./http.js";

const DownloadBody = v.strictObject({ path: v.pipe(v.string(), v.maxLength(4096)) });

export function snapshotRoutes(downloads: Downloads): Hono<Env> {
  return new Hono<Env>()
    .get("/", takesQuery(), async (c) => {
      const ids = new Map<string | null, string>();
      const snapshots = (await snapshotTree()).map(({ snapshot, parentPath }): SnapshotJson => {
        const id = idOf(snapshot);
        ids.set(snapshot.reference, id);
        return { id, parentId: ids.get(parentPath) ?? null, ...snapshot };
      });
      return c.json({ snapshots });
    })
    .get("/:ref", takesQuery(), async (c) => {
      const snapshot = await requestedSnapshot(c);
      return c.json({ id: idOf(snapshot), ...snapshot.toJSON() });
    })
    .get("/:ref/files", takesQuery("path"), async (c) => {
      const files = await listFiles(await requestedSnapshot(c), c.req.query("path"), {
        depth: 1,
        signal: c.var.signal,
      });
      return c.json({ files: files.map(fileJson) });
    })
    .get("/:ref/file", takesQuery("path"), async (c) =>
      sendFile(c, await requestedSnapshot(c), c.req.query("path") ?? ""),
    )
    .post("/:ref/downloads", async (c) => {
      const [snapshot, { path }] = [await requestedSnapshot(c), await bodyOf(c, DownloadBody)];
      // A browser would not show why a download failed, so find that out now.
      await listFiles(snapshot, path, { depth: 1, signal: c.var.signal });
      return c.json({ url: downloads.offer(snapshot, path) }, 201);
    })
    .get("/:ref/diff", takesQuery("from"), async (c) => {
      const all = await Snapshot.list();
      const after = findSnapshot(all, c.req.param("ref"));
      const from = c.req.query("from") ?? after.parentDigest;
      if (from === null) throw new InvalidArgumentError("The snapshot has no parent", "Name another with ?from=REF.");
      const before = findSnapshot(all, from);
      return withProgress(c, async (options) => ({
        changes: (await diffSnapshots(before, after, options)).map(changeJson),
      }));
    })
    .post("/:ref/verify", takesQuery(), async (c) => {
      const snapshot = await requestedSnapshot(c);
      return withProgress<CheckJson>(c, (options) => checkSnapshot(snapshot, options));
    });
}

/** With the digest in it, a page that shows a replaced snapshot cannot act on its successor. */
function idOf({ reference, digest }: Pick<SnapshotHandle, "reference" | "digest">): string {
  return hash("sha256", reference + digest).slice(0, 16);
}

async function requestedSnapshot(c: Context<Env, "/:ref">): Promise<SnapshotHandle> {
  return findSnapshot(await Snapshot.list(), c.req.param("ref"));
}

/** The SDK takes a path for a reference too. So a request's text never goes to it, and only chooses from a listing. */
function findSnapshot(all: readonly SnapshotHandle[], ref: string): SnapshotHandle {
  const matches = all.filter((each) => ref && (each.name === ref || each.digest === ref || idOf(each) === ref));
  if (new Set(matches.map((match) => match.digest)).size > 1)
    throw new InvalidArgumentError(`Several snapshots are named ${JSON.stringify(ref)}`, "Give an id or a digest.");
  const chosen = matches.find((match) => match.condition === "ready") ?? matches[0];
  if (chosen) return chosen;
  throw new SnapshotNotFoundError(`There is no snapshot ${JSON.stringify(ref)}`, "List the snapshots again.");
}

function fileJson(entry: FileEntry): FileJson {
  return { ...entry, modifiedAt: entry.modifiedAt.toISOString() };
}

/** Without whole entries: an installation changes paths by the hundred thousand. */
function changeJson({ path, change, before, after, images }: FileChange): ChangeJson {
  const sizeOf = (entry: FileEntry | null): number | null => (entry?.type === "file" ? entry.sizeBytes : null);
  return {
    path,
    change,
    type: (after ?? before)?.type ?? null,
    sizeBefore: sizeOf(before),
    sizeAfter: sizeOf(after),
    images,
  };
}
