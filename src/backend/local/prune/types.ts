import type { OperationOptions } from "../../../progress.js";
import type { ListOptions, NoteOptions, SnapshotRecord } from "../../backend.js";

export interface PruneOptions extends ListOptions, NoteOptions, Pick<OperationOptions, "signal"> {
  /** Keep this many of the newest. Copies of one snapshot count once. */
  keepLast?: number;
  /** Keep those made, or brought into this home, within this many milliseconds. */
  keepWithinMs?: number;
  /** Keep the newest that fit, with their ancestors, in this many bytes. */
  maxBytes?: number;
  /** With no other rule, remove only what later builds of a profile replaced. */
  superseded?: boolean;
  /** Give the plan and remove nothing. */
  dryRun?: boolean;
  /** Go ahead even if no usable snapshot would be left. */
  force?: boolean;
  /** Hears of each snapshot as it goes, so also of those that went before an abort. */
  onRemoved?: (decision: PruneDecision) => void;
}

export interface PruneDecision {
  readonly snapshot: SnapshotRecord;
  readonly action: "keep" | "remove";
  readonly reason: string;
  /** The space that its removal gives back. A link has none of its own. */
  readonly freedBytes: number;
  /** The reason deserves a look, as a date in the future does. */
  readonly warning: boolean;
}
