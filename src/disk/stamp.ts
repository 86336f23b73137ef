import { lstatSync, type Stats } from "node:fs";
import { hasCode } from "../errors.js";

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
  return stats ? `${stats.ino}:${stats.size}:${stats.blocks}:${stats.ctimeMs};` : ";";
}
