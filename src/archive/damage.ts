import { LimitExceededError, SnapshotIntegrityError } from "../errors.js";

const COPY_AGAIN = "Copy it again from its source, or save the snapshot again.";

export function damagedArchive(problem: string, hint: string = COPY_AGAIN): SnapshotIntegrityError {
  return new SnapshotIntegrityError(`The archive is damaged: ${problem}`, hint);
}

export function truncatedArchive(detail: string = "it ends too early"): SnapshotIntegrityError {
  return new SnapshotIntegrityError(`The archive is truncated: ${detail}`, COPY_AGAIN);
}

export function refusedMember(path: string, problem: string): SnapshotIntegrityError {
  const member = JSON.stringify(path.slice(0, 200));
  return new SnapshotIntegrityError(
    `The archive's member ${member} ${problem}`,
    "Pack only the snapshot's own files, or use save.",
  );
}

export function archiveOverLimit(what: string): LimitExceededError {
  return new LimitExceededError(
    `The archive is over a limit: ${what}`,
    "Save the snapshot again, with fewer parents if it has many.",
  );
}
