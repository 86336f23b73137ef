import { lstatSync, type Stats } from "node:fs";
import { hasCode } from "../errors.js";

const CLOCK_TICK_MS = 12;

/** Undefined when nothing is there. */
export function statOf(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch (error) {
    if (hasCode(error, "ENOTDIR", "ENAMETOOLONG")) return undefined;
    throw error;
  }
}

/** Text that differs once a file has been changed, replaced, made or deleted. */
export function stampOf(stats: Stats | undefined): string {
  if (!stats) return ";";
  // A second change within the same tick of the filesystem's clock would not show, so such a stamp matches no other.
  const unsettled = Math.abs(Date.now() - stats.ctimeMs) < CLOCK_TICK_MS ? Math.random() : "";
  return `${stats.ino}:${stats.size}:${stats.blocks}:${stats.ctimeMs}${unsettled};`;
}
