import type { Disk } from "../disk/disk.js";
import { endOf } from "../disk/extents.js";
import { withSources } from "../disk/source-file.js";
import { VOLUME_MERKLE } from "../disk/units.js";
import { SnapshotIntegrityError } from "../errors.js";
import type { Batch, Run } from "../pipeline/batch.js";
import { type Pass, passOver, type PassResult } from "../pipeline/pass.js";
import { ShaWorker } from "../pipeline/sha-worker.js";
import { Actor, lanesFor } from "../pool/threads.js";
import { meter, type OperationOptions } from "../progress.js";
import { type Integrity, MERKLE, type ShaAlgorithm } from "./descriptor.js";
import { RESTORE_HINT } from "./parse.js";

const LEAST_STEP_BYTES = 64 << 20;
const MOST_STEPS = 1000;

export function shaAlgorithmOf(integrity: Integrity | null | undefined): ShaAlgorithm | null {
  const algorithm = integrity?.algorithm;
  return algorithm && algorithm !== MERKLE && algorithm !== VOLUME_MERKLE ? algorithm : null;
}

/** A pass that also computes a SHA digest, when `algorithm` asks for one. */
export async function passWithSha(
  disk: Disk,
  pass: Pass,
  algorithm: ShaAlgorithm | null,
  options: OperationOptions,
): Promise<PassResult & { readonly sha: string | null }> {
  if (!algorithm) return { ...(await passOver(disk, pass, options)), sha: null };
  const worker = Actor.start(lanesFor(disk.size)[0], ShaWorker, { algorithm, size: disk.size }, options.signal);
  // The holes take most of the time, so progress follows the digest in place of the data.
  const advance = meter(options, pass.phase, disk.size);
  const step = Math.max(LEAST_STEP_BYTES, Math.ceil(disk.size / MOST_STEPS));
  let queued = 0;
  const hashUpTo = (end: number, batch: Batch | null): Promise<unknown> => {
    const steps: Array<Promise<void>> = [];
    while (queued < end) {
      const length = Math.min(step, end - queued);
      steps.push(worker.call("hashUpTo", (queued += length), batch).then(() => advance(length)));
    }
    return Promise.all(steps);
  };
  try {
    advance(0);
    const after = [(batch: Batch) => hashUpTo(endOf(batch.runs.at(-1) as Run), batch), ...(pass.after ?? [])];
    const result = await passOver(disk, { ...pass, after }, { signal: options.signal });
    await hashUpTo(disk.size, null);
    return { ...result, sha: await worker.call("digest") };
  } finally {
    await worker.stop();
  }
}

/** Reads `disk`, and fails unless it has the recorded hash. */
export async function checkIntegrity(
  disk: Disk,
  integrity: Integrity,
  what: string,
  options: OperationOptions,
): Promise<void> {
  const algorithm = shaAlgorithmOf(integrity);
  const domain = integrity.algorithm === VOLUME_MERKLE ? VOLUME_MERKLE : undefined;
  const { root, sha } = await passWithSha(disk, { phase: "verifying", hash: !algorithm, domain }, algorithm, options);
  checkDigest(integrity, sha ?? root, what);
}

export function rootOfFile(path: string, phase: string, options: OperationOptions): Promise<string> {
  return withSources(async (sources) => {
    const { root } = await passOver(await sources.open(path, options.signal), { phase, hash: true }, options);
    return root as string;
  });
}

export function checkDigest(recorded: Integrity, found: string | null, what: string): void {
  if (found === recorded.digest) return;
  throw new SnapshotIntegrityError(
    `${what} is damaged: it hashes to ${found}, but ${recorded.digest} was recorded`,
    `${RESTORE_HINT} To salvage it, save or load with --no-verify.`,
  );
}
