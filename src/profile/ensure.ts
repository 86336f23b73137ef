import type { Backend, SnapshotRecord } from "../backend/backend.js";
import { recordCurrent } from "./history.js";
import { baseImage } from "./image.js";
import { entryOf, factsOf } from "./labels.js";
import { isPlainImage, readRequest, type Request, stagesOf, withResolver } from "./request.js";
import { type Resolution, resolveStage } from "./resolve.js";
import { differences, type Stage } from "./stage.js";
import type { EnsureOptions, EnsureResult, ProfileSource } from "./types.js";

export async function ensure(backend: Backend, source: ProfileSource, options: EnsureOptions): Promise<EnsureResult> {
  options.signal?.throwIfAborted();
  const request = await readRequest(backend, source, options);
  let result: EnsureResult = {
    outcome: "no_profile",
    reason: null,
    changes: [],
    image: request.plan.image,
    profileHash: null,
    name: null,
    digest: null,
    path: null,
    builtAt: null,
    buildDurationMs: null,
    versions: {},
    floating: [],
    refreshError: null,
  };
  if (isPlainImage(request)) return result;

  return withResolver(request, async (resolver) => {
    const image = await baseImage(request, options);
    const stages = stagesOf(request, image);
    let parent: SnapshotRecord | null = null;
    for (const stage of stages) {
      const order = { request, stage, image, parent };
      const build = async (signal: AbortSignal): Promise<SnapshotRecord> =>
        (await import("./build/build.js")).buildStage(order, { ...options, signal });
      const resolution: Resolution = await resolveStage(
        resolver,
        { stage, parent: parent?.digest ?? null, build },
        { ...options, force: options.force && stage === stages.at(-1) },
      );
      result = await record(request, stage, resolution, result);
      parent = resolution.snapshot;
    }
    return result;
  });
}

/** Notes the snapshot as its owner's current one, and adds it to the result of the stage `below`. */
async function record(
  { home, workspace }: Request,
  stage: Stage,
  { outcome, need, snapshot, refreshError }: Resolution,
  below: EnsureResult,
): Promise<EnsureResult> {
  const { name, digest, builtAt } = entryOf(snapshot);
  const { buildDurationMs, versions } = factsOf(snapshot);
  const summary = { profileHash: stage.hash, name, digest, builtAt, buildDurationMs };

  const before = await recordCurrent(home, stage, digest, versions);
  if (stage.kind === "workspace" && workspace && workspace.snapshot?.digest !== digest) {
    await (await import("./workspace/store.js")).recordSnapshot(home, workspace, summary);
  }
  const updates = before && need?.reason === "floating_stale" ? differences(before.versions, versions) : [];
  return {
    ...below,
    ...summary,
    outcome,
    reason: need?.reason ?? null,
    changes: [...(need?.changes ?? []), ...updates],
    path: snapshot.reference,
    versions: { ...below.versions, ...versions },
    floating: [...below.floating, ...stage.floating],
    refreshError: refreshError ?? below.refreshError,
  };
}
