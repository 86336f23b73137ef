// The one place that turns an outcome into words and an exit status.
import {
  InvalidArgumentError,
  MsbsnapError,
  NotFoundError,
  SnapshotIntegrityError,
  UnrecordedError,
} from "../sdk/index.js";
import { note } from "./session.js";

export const EXIT = { done: 0, failed: 1, usage: 2, notFound: 3, damaged: 4, unrecorded: 5 } as const;

/** When several things go wrong, the status is the first of these among them. */
const GRAVEST_FIRST: readonly number[] = [
  EXIT.damaged,
  EXIT.usage,
  EXIT.failed,
  EXIT.notFound,
  EXIT.unrecorded,
  EXIT.done,
];

export function exitWith(status: number): void {
  process.exitCode = GRAVEST_FIRST.find((each) => each === status || each === process.exitCode);
}

export function statusOf(error: unknown): number {
  if (error instanceof SnapshotIntegrityError) return EXIT.damaged;
  if (error instanceof UnrecordedError) return EXIT.unrecorded;
  if (error instanceof NotFoundError) return EXIT.notFound;
  return error instanceof InvalidArgumentError ? EXIT.usage : EXIT.failed;
}

export function errorJson(error: unknown): { code: string; message: string; hint: string | null } {
  if (error instanceof MsbsnapError) return { code: error.code, message: error.message, hint: error.hint };
  return { code: "internal", message: String(error), hint: null };
}

/** Prints one line on stderr and sets the exit status. Anything unexpected is a bug, and keeps its stack. */
export function reportError(error: unknown): void {
  if (error instanceof MsbsnapError) note(`error: ${error.message}`);
  else console.error(error);
  exitWith(statusOf(error));
}
