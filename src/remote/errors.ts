import { MsbsnapError, SnapshotIntegrityError } from "../errors.js";

/** An S3 server or Redis could not be reached, or refused. It says nothing of what the server holds. */
export class RemoteError extends MsbsnapError {
  readonly code = "remote";
}

export const MEND_HINT = "Mend it with `msbsnap push` on a host that has the snapshot.";
export const RESEND_HINT = "Repair it with `msbsnap push --resend` on a host that has the snapshot.";

/** An object that a record points to is gone, as when a bucket's lifecycle rule has expired it. */
export class IncompleteRemoteError extends SnapshotIntegrityError {
  constructor(problem: string) {
    super(problem, MEND_HINT);
  }
}

/** A blob is there, and is not what was written. */
export class DamagedBlobError extends SnapshotIntegrityError {
  constructor(
    readonly digest: string,
    problem: string,
    hint: string = MEND_HINT,
  ) {
    super(problem, hint);
  }
}

/** Null in place of damage, for a caller that has a way round it. */
export function unlessDamaged<Value>(work: Promise<Value>): Promise<Value | null> {
  return work.catch((error: unknown) => (error instanceof SnapshotIntegrityError ? null : Promise.reject(error)));
}
