import { LimitExceededError, MsbsnapError, SnapshotIntegrityError } from "../errors.js";

const COPY_AGAIN = "Copy it again from its source, or save the snapshot again.";

export function damagedArchive(problem: string, hint: string = COPY_AGAIN): SnapshotIntegrityError {
  return new SnapshotIntegrityError(`The archive is damaged: ${problem}`, hint);
}

export function truncatedArchive(detail: string = "it ends too early"): SnapshotIntegrityError {
  return new SnapshotIntegrityError(`The archive is truncated: ${detail}`, COPY_AGAIN);
}

/** Adds to a fault in the archive's stream where it was met. The decoders that find one know nothing of members. */
export function metAt(error: unknown, place: string): unknown {
  if (error instanceof SnapshotIntegrityError && /^The archive is (truncated|damaged)/.test(error.problem))
    reword(error, `${error.problem} (${place})`);
  return error;
}

/** Runs `work`, and puts the archive's path before whatever it has to say of the archive. A stream has none. */
export async function namingArchive<Result>(input: unknown, work: () => Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    if (typeof input === "string" && error instanceof MsbsnapError && /^(The archive|This is not)/.test(error.problem))
      reword(error, `${input}: ${error.problem}`);
    throw error;
  }
}

/** In place, so that it keeps its class. */
function reword(error: MsbsnapError, problem: string): void {
  Object.assign(error, { problem, message: `${problem}. ${error.hint}` });
}

export function quoted(path: string): string {
  return JSON.stringify(path.slice(0, 200));
}

export function refusedMember(path: string, problem: string): SnapshotIntegrityError {
  return new SnapshotIntegrityError(
    `The archive's member ${quoted(path)} ${problem}`,
    "Pack only the snapshot's own files, or use save.",
  );
}

export function archiveOverLimit(what: string): LimitExceededError {
  return new LimitExceededError(
    `The archive is over a limit: ${what}`,
    "Save the snapshot again, with fewer parents if it has many.",
  );
}
