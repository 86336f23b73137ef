// The routes that look inside a snapshot.
import { type Context, Hono } from "hono";
import * as v from "valibot";
import {
  diffFile,
  diffSnapshots,
  type FileChange,
  type FileEntry,
  FileNotFoundError,
  findFiles,
  InvalidArgumentError,
  listFiles,
  type SnapshotHandle,
  statFile,
} from "../sdk/index.js";
import type { ChangeJson, DiffJson, FileJson, FoundJson, ListingJson, TextChangeJson } from "./contract.js";
import { type Downloads, sendFile, sendFolder } from "./downloads.js";
import { bodyOf, type Env, takesQuery, withProgress } from "./http.js";
import { findSnapshot, handleOf, listSnapshots } from "./listing.js";
import { SPACE_DEPTH, spaceOf } from "./space.js";

const MAX_FOUND = 1000;

const DownloadBody = v.strictObject({
  path: v.pipe(v.string(), v.maxLength(4096)),
  folder: v.optional(v.boolean(), false),
});

type SnapshotContext = Context<Env, "/:ref">;

export function contentRoutes(downloads: Downloads): Hono<Env> {
  return new Hono<Env>()
    .get("/:ref/files", takesQuery("path"), async (c) => {
      const { entry, files } = await listing(c, 1);
      return c.json({ entry: fileJson(entry), files: files.map(fileJson) } satisfies ListingJson);
    })
    .get("/:ref/space", takesQuery("path"), async (c) => {
      const { entry, files } = await listing(c, SPACE_DEPTH);
      return c.json(spaceOf(entry, files));
    })
    .get("/:ref/find", takesQuery("glob"), async (c) => {
      const options = { snapshots: [await requested(c)], ignoreCase: true, signal: c.var.signal };
      const files: FileJson[] = [];
      for await (const { entry } of findFiles(c.req.query("glob") ?? "", options))
        if (files.push(fileJson(entry)) > MAX_FOUND) break;
      return c.json({ files: files.slice(0, MAX_FOUND), more: files.length > MAX_FOUND } satisfies FoundJson);
    })
    .get("/:ref/file", takesQuery("path"), async (c) => sendFile(c, await requested(c), c.req.query("path") ?? ""))
    .get("/:ref/folder", takesQuery("path"), async (c) => sendFolder(c, await requested(c), c.req.query("path") ?? "/"))
    .post("/:ref/downloads", async (c) => {
      const [snapshot, { path, folder }] = [await requested(c), await bodyOf(c, DownloadBody)];
      return c.json({ url: await downloads.offer({ snapshot, path, folder }, c.var.signal) }, 201);
    })
    .get("/:ref/diff", takesQuery("from"), async (c) => {
      const [before, after] = await requestedPair(c);
      return withProgress<DiffJson>(c, async (options) => {
        const notes: string[] = [];
        const changes = await diffSnapshots(before, after, { ...options, onNote: (note) => void notes.push(note) });
        return { changes: changes.map(changeJson), notes };
      });
    })
    .get("/:ref/patch", takesQuery("from", "path"), async (c) => {
      const [before, after] = await requestedPair(c);
      const patch = await diffFile(before, after, c.req.query("path") ?? "", { signal: c.var.signal });
      return c.json({ hunks: [], ...patch } satisfies TextChangeJson);
    });
}

async function requested(c: SnapshotContext): Promise<SnapshotHandle> {
  return handleOf(findSnapshot(await listSnapshots(), c.req.param("ref")));
}

async function requestedPair(c: SnapshotContext): Promise<[before: SnapshotHandle, after: SnapshotHandle]> {
  const all = await listSnapshots();
  const after = findSnapshot(all, c.req.param("ref"));
  const from = c.req.query("from") ?? after.parentId ?? after.missingParent;
  if (from === null) throw new InvalidArgumentError("The snapshot has no parent", "Name another with ?from=REF.");
  return [await handleOf(findSnapshot(all, from)), await handleOf(after)];
}

async function listing(c: SnapshotContext, depth: number): Promise<{ entry: FileEntry; files: FileEntry[] }> {
  const [snapshot, path, { signal }] = [await requested(c), c.req.query("path") ?? "/", c.var];
  const files = await listFiles(snapshot, path, { depth, signal }).catch(async (error: unknown) => {
    // A symlink may lead to what only the image holds.
    if (!(error instanceof FileNotFoundError)) throw error;
    const entry = await statFile(snapshot, path, { signal });
    return entry.type === "directory" ? [] : [entry];
  });
  const whiteout = files.find((file) => file.type === "whiteout" && file.path === path);
  return { entry: whiteout ?? (await statFile(snapshot, path, { signal })), files };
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
    targetBefore: before?.target ?? undefined,
    targetAfter: after?.target ?? undefined,
    images,
  };
}
