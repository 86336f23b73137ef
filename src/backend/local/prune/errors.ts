import { type MsbsnapError, StorageError } from "../../../errors.js";
import type { PruneDecision } from "./types.js";

/** Some snapshots could not be removed. The others were, as `decisions` says. */
export class PruneIncompleteError extends StorageError {
  constructor(
    readonly decisions: readonly PruneDecision[],
    failures: readonly MsbsnapError[],
  ) {
    const removed = decisions.filter(({ action }) => action === "remove").length;
    super(`Prune removed ${removed}, and failed at ${failures.length}`, failures[0]?.message ?? "", {
      cause: failures[0],
    });
  }
}
