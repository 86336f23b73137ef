import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import ms from "ms";
import type { SnapshotRecord } from "../../backend/backend.js";
import { BuildFailedError } from "../errors.js";
import { readHistory } from "./history.js";
import { entryOf, factsOf } from "./labels.js";
import type { Entry, Lease, Registry, RegistryContext } from "./registry.js";
import { differences, type Stage } from "../spec/stage.js";
import type { EnsureOptions, EnsureOutcome, RebuildReason } from "../types.js";

const POLL_MS = 250;

export interface Resolver extends RegistryContext {
  readonly registry: Registry;
  readonly maxAgeMs: number;
}

export interface Need {
  readonly reason: RebuildReason;
  readonly changes: readonly string[];
}

export interface Resolution {
  readonly outcome: EnsureOutcome;
  readonly need: Need | null;
  readonly snapshot: SnapshotRecord;
  readonly refreshError?: BuildFailedError;
}

export interface Job {
  readonly stage: Stage;
  /** The digest of the snapshot that this one has to be built on. */
  readonly parent: string | null;
  readonly build: (signal: AbortSignal) => Promise<SnapshotRecord>;
}

export function missing(entry: Entry): Need {
  return { reason: "snapshot_missing", changes: [`the snapshot ${entry.name} is gone`] };
}

/** Why the entry will not do, or null if it will. Its snapshot is not looked at. */
export async function assess(
  resolver: Resolver,
  { stage, parent }: Omit<Job, "build">,
  entry: Entry | null,
): Promise<Need | null> {
  if (!entry) {
    const history = await readHistory(resolver.home, stage.owner);
    return { reason: "cache_miss", changes: history ? differences(history.inputs, stage.inputs) : [] };
  }
  if (entry.parent !== parent) return { reason: "cache_miss", changes: ["the profile's snapshot was rebuilt"] };
  const { maxAgeMs } = resolver;
  if (stage.floating.length === 0 || (maxAgeMs > 0 && Date.now() - Date.parse(entry.builtAt) <= maxAgeMs)) return null;
  const limit = ms(maxAgeMs, { long: true });
  return {
    reason: "floating_stale",
    changes: stage.floating.map((input) => `${input} floats and is over ${limit} old`),
  };
}

/** Finds the stage's snapshot, waits for whoever is building it, or builds it. */
export async function resolveStage(resolver: Resolver, job: Job, options: EnsureOptions): Promise<Resolution> {
  const { registry } = resolver;
  const about = { stage: job.stage.kind, profileHash: job.stage.hash };
  const inputs = Object.entries(job.stage.inputs).map((input) => input.join(" ").trimEnd());
  const [entry, failure] = await Promise.all([registry.entry(job.stage.hash), registry.failure(job.stage.hash)]);
  options.onPhase?.({ ...about, phase: "resolve_start", inputs });

  let need: Need | null = options.force ? { reason: "force_rebuild", changes: [] } : await assess(resolver, job, entry);
  if (!need) {
    const snapshot = await registry.fetch(entry as Entry, options);
    if (snapshot) {
      options.onPhase?.({ ...about, phase: "cache_hit" });
      return { outcome: "cache_hit", need, snapshot };
    }
    need = missing(entry as Entry);
  }

  try {
    return await buildOrWait(resolver, job, need, { digest: entry?.digest, failure: failure?.id }, options);
  } catch (error) {
    if (!(options.allowStale && !options.force && entry && error instanceof BuildFailedError)) {
      throw error;
    }
    const snapshot = await registry.fetch(entry, options);
    if (!snapshot) throw error;
    return { outcome: "cache_hit", need, snapshot, refreshError: error };
  }
}

/** `seen` is what was there on arrival. Any other result or failure came later, whatever the clocks say. */
async function buildOrWait(
  resolver: Resolver,
  job: Job,
  need: Need,
  seen: { digest?: string; failure?: string },
  options: EnsureOptions,
): Promise<Resolution> {
  const { registry } = resolver;
  const { hash, kind } = job.stage;
  let unusable = seen.digest;
  let waiting = false;
  for (;;) {
    options.signal?.throwIfAborted();
    const lease = await registry.tryLease(hash, `process ${process.pid} on ${hostname()}`);
    let entry: Entry | null;
    try {
      entry = await registry.entry(hash);
      if (entry?.digest === unusable || entry?.parent !== job.parent) {
        entry = null;
        const failure = await registry.failure(hash);
        if (failure && failure.id !== seen.failure) {
          throw new BuildFailedError(failure.step, failure.problem, failure.output, null);
        }
        if ("release" in lease) return await build(resolver, job, need, lease, options);
      }
    } finally {
      if ("release" in lease) await lease.release();
    }

    if (entry) {
      const snapshot = await registry.fetch(entry, options);
      if (snapshot) {
        options.onPhase?.({ stage: kind, profileHash: hash, phase: "cache_hit" });
        return { outcome: "cache_hit_after_lock_wait", need, snapshot };
      }
      unusable = entry.digest;
    } else if ("holder" in lease) {
      if (!waiting) options.onPhase?.({ stage: kind, profileHash: hash, phase: "waiting_for_lock", ...lease });
      waiting = true;
      await sleep(POLL_MS);
    }
  }
}

async function build(
  resolver: Resolver,
  job: Job,
  need: Need,
  lease: Lease,
  options: EnsureOptions,
): Promise<Resolution> {
  const about = { stage: job.stage.kind, profileHash: job.stage.hash };
  const signal = AbortSignal.any([lease.signal, ...(options.signal ? [options.signal] : [])]);
  options.onPhase?.({ ...about, phase: "building_snapshot", ...need });

  const snapshot = await job.build(signal).catch(async (error: unknown) => {
    signal.throwIfAborted();
    // Other trouble, such as a host without KVM, says nothing about how the next caller would fare.
    if (error instanceof BuildFailedError) {
      await lease.fail({ id: randomUUID(), step: error.step, problem: error.outcome, output: error.output });
    }
    throw error;
  });
  try {
    // A descriptor of 0.7 names its parent by id, and entries are compared by digest.
    await lease.publish({ ...entryOf(snapshot), parent: job.parent }, { signal, onProgress: options.onProgress });
  } catch (error) {
    await resolver.backend.remove(snapshot, {});
    throw error;
  }

  options.onPhase?.({ ...about, phase: "build_complete", buildDurationMs: factsOf(snapshot).buildDurationMs });
  const forced = need.reason === "force_rebuild" || need.reason === "snapshot_missing";
  return { outcome: forced ? "forced_rebuild" : "rebuilt", need, snapshot };
}
