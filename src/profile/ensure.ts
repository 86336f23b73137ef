import type { Backend, SnapshotRecord } from "../backend/backend.js";
import { SnapshotNotFoundError } from "../errors.js";
import { type History, readHistory, recordCurrent } from "./cache/history.js";
import { baseImage } from "./build/image.js";
import { factsOf, summaryOf } from "./cache/labels.js";
import { isPlainImage, readRequest, type Request, stagesOf, withResolver } from "./request.js";
import { type Job, type Resolution, resolveStage } from "./cache/resolve.js";
import { differences, type Stage } from "./spec/stage.js";
import type { EnsureOptions, EnsureResult, ProfileSource } from "./types.js";
import { type Watch, watched } from "./watch.js";

export async function ensure(backend: Backend, source: ProfileSource, options: EnsureOptions): Promise<EnsureResult> {
  options.signal?.throwIfAborted();
  const request = await readRequest(backend, source, options);
  return watched(request, options, (watch) => resolveStages(request, watch));
}

async function resolveStages(request: Request, { options, onImage, onStale }: Watch): Promise<EnsureResult> {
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
    onImage(image.digest);
    const stages = stagesOf(request, image);
    let parent: SnapshotRecord | null = null;
    for (const stage of stages) {
      const order = { request, stage, image, parent };
      const build = async (signal: AbortSignal): Promise<SnapshotRecord> =>
        (await import("./build/build.js")).buildStage(order, { ...options, signal });
      const job: Job = { stage, parent: parent?.digest ?? null, build };
      const force = options.force && stage === stages.at(-1);
      const before = await readHistory(request.home, stage.owner);
      let resolution: Resolution;
      do resolution = await resolveStage(resolver, job, { ...options, force });
      while (!(await makeCurrent(request, stage, resolution.snapshot, options.signal)));
      if (resolution.refreshError) onStale(resolution.refreshError);
      result = resultOf(stage, resolution, before, result);
      parent = resolution.snapshot;
    }
    return result;
  });
}

/**
 * Notes the snapshot as its owner's current one, which prune spares. False if it was removed since it was found.
 * Prune holds the store's lock from its plan to its last deletion, so it either sees the note or has finished.
 */
async function makeCurrent(
  { backend, home, workspace }: Request,
  stage: Stage,
  snapshot: SnapshotRecord,
  signal: AbortSignal | undefined,
): Promise<boolean> {
  const { digest } = snapshot;
  const outdated = stage.kind === "workspace" && workspace?.snapshot?.digest !== digest ? workspace : null;
  // The usual hit was current all along, and need not wait for anyone.
  if (!outdated && (await readHistory(home, stage.owner))?.digest === digest) return true;

  const { withStoreLock } = await import("../store/publish.js");
  return withStoreLock(home, signal, async () => {
    if (!(await isStillThere(backend, snapshot))) return false;
    await recordCurrent(home, stage, digest, factsOf(snapshot).versions);
    if (outdated)
      await (
        await import("../workspace/workspaces.js")
      ).recordSnapshot(home, outdated, summaryOf(stage.hash, snapshot));
    return true;
  });
}

function isStillThere(backend: Backend, snapshot: SnapshotRecord): Promise<boolean> {
  return backend.open(snapshot).then(
    () => true,
    (error: unknown) => (error instanceof SnapshotNotFoundError ? false : Promise.reject(error)),
  );
}

/** Adds a stage to the result of the one `below`. */
function resultOf(
  stage: Stage,
  { outcome, need, snapshot, refreshError }: Resolution,
  before: History | null,
  below: EnsureResult,
): EnsureResult {
  const { versions } = factsOf(snapshot);
  const updates = before && need?.reason === "floating_stale" ? differences(before.versions, versions) : [];
  return {
    ...below,
    ...summaryOf(stage.hash, snapshot),
    outcome,
    reason: need?.reason ?? null,
    changes: [...(need?.changes ?? []), ...updates],
    path: snapshot.reference,
    versions: { ...below.versions, ...versions },
    floating: [...below.floating, ...stage.floating],
    refreshError: refreshError?.message ?? below.refreshError,
  };
}
