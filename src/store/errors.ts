import { MsbsnapError } from "../errors.js";

/** msb is reading the snapshot, as when it restores a sandbox from it. */
export class SnapshotInUseError extends MsbsnapError {
  readonly code = "snapshot_in_use";
}
