import { createReadStream, statSync } from "node:fs";
import { text } from "node:stream/consumers";
import type { Backend, SnapshotRecord } from "../backend/backend.js";
import { cachedImage } from "./build/image.js";
import { openEntry } from "./cache/local-registry.js";
import { hasCode } from "../errors.js";
import { buildFile } from "./paths.js";
import { isPlainImage, readRequest, type Request, stagesOf, withResolver } from "./request.js";
import { assess, missing } from "./cache/resolve.js";
import type { ProfileSource, ProfileStatus, StatusOptions } from "./types.js";

const MAX_LOG_BYTES = 1024 * 1024;

export async function status(backend: Backend, source: ProfileSource, options: StatusOptions): Promise<ProfileStatus> {
  return (await statusOf(await readRequest(backend, source, options))).status;
}

/** `snapshot` is the one that `status.digest` names, if this home has it. */
export async function statusOf(request: Request): Promise<{ status: ProfileStatus; snapshot: SnapshotRecord | null }> {
  let snapshot: SnapshotRecord | null = null;
  let result: ProfileStatus = { fresh: true, reason: null, changes: [], profileHash: null, digest: null, floating: [] };
  if (isPlainImage(request)) return { status: result, snapshot };
  const image = cachedImage(request);
  if (!image) {
    const changes = [`${request.plan.image} is not in the cache`];
    return { status: { ...result, fresh: false, reason: "cache_miss", changes }, snapshot };
  }

  return withResolver(request, async (resolver) => {
    for (const stage of stagesOf(request, image)) {
      const entry = await resolver.registry.entry(stage.hash);
      snapshot = entry && (await openEntry(request.backend, entry));
      const present = entry && (snapshot !== null || (await resolver.registry.hasElsewhere(entry)));
      // What is wrong with the stage below is the reason for this one too.
      if (result.fresh) {
        const need = await assess(resolver, { stage, parent: result.digest }, entry);
        const found = need ?? (entry && !present ? missing(entry) : null);
        result = { ...result, ...found, fresh: !found };
      }
      const floating = [...result.floating, ...stage.floating];
      result = { ...result, profileHash: stage.hash, digest: present ? entry.digest : null, floating };
    }
    return { status: result, snapshot };
  });
}

export async function lastLog(backend: Backend, source: ProfileSource, options: StatusOptions): Promise<string | null> {
  const request = await readRequest(backend, source, options);
  const image = cachedImage(request);
  const logs = (image ? stagesOf(request, image) : []).flatMap(({ hash }) => {
    const path = buildFile(request.home, hash, "log");
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats ? { path, written: stats.mtimeMs } : [];
  });
  const latest = logs.toSorted((a, b) => a.written - b.written).at(-1);
  return latest ? endOfLog(latest.path) : null;
}

/** Empty if the build has written none, or it has just made way for a later one. */
export async function endOfLog(path: string): Promise<string> {
  try {
    return await text(createReadStream(path, { start: Math.max(0, statSync(path).size - MAX_LOG_BYTES) }));
  } catch (error) {
    if (hasCode(error, "ENOENT")) return "";
    throw error;
  }
}
