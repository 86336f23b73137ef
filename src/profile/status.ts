import { createReadStream, statSync } from "node:fs";
import { text } from "node:stream/consumers";
import type { Backend } from "../backend/backend.js";
import { cachedImage } from "./build/image.js";
import { buildFile } from "./paths.js";
import { isPlainImage, readRequest, stagesOf, withResolver } from "./request.js";
import { assess, missing } from "./cache/resolve.js";
import type { ProfileSource, ProfileStatus, StatusOptions } from "./types.js";

const MAX_LOG_BYTES = 1024 * 1024;

export async function status(backend: Backend, source: ProfileSource, options: StatusOptions): Promise<ProfileStatus> {
  const request = await readRequest(backend, source, options);
  let result: ProfileStatus = { fresh: true, reason: null, changes: [], profileHash: null, digest: null, floating: [] };
  if (isPlainImage(request)) return result;
  const image = cachedImage(request);
  if (!image) {
    return { ...result, fresh: false, reason: "cache_miss", changes: [`${request.plan.image} is not in the cache`] };
  }

  return withResolver(request, async (resolver) => {
    for (const stage of stagesOf(request, image)) {
      const entry = await resolver.registry.entry(stage.hash);
      const present = entry && (await resolver.registry.has(entry));
      // What is wrong with the stage below is the reason for this one too.
      if (result.fresh) {
        const need = await assess(resolver, { stage, parent: result.digest }, entry);
        const found = need ?? (entry && !present ? missing(entry) : null);
        result = { ...result, ...found, fresh: !found };
      }
      const floating = [...result.floating, ...stage.floating];
      result = { ...result, profileHash: stage.hash, digest: present ? entry.digest : null, floating };
    }
    return result;
  });
}

export async function lastLog(backend: Backend, source: ProfileSource, options: StatusOptions): Promise<string | null> {
  const request = await readRequest(backend, source, options);
  const image = cachedImage(request);
  const logs = (image ? stagesOf(request, image) : []).flatMap(({ hash }) => {
    const path = buildFile(request.home, hash, "log");
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats ? { path, size: stats.size, written: stats.mtimeMs } : [];
  });
  const latest = logs.toSorted((a, b) => a.written - b.written).at(-1);
  return latest ? text(createReadStream(latest.path, { start: Math.max(0, latest.size - MAX_LOG_BYTES) })) : null;
}
