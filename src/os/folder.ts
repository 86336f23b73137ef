import { type Dirent, readdirSync } from "node:fs";
import { hasCode } from "../errors.js";
import { statOf } from "./stamp.js";

/** None for a folder that is not there, or that another process has removed since it was seen. */
export function entriesOf(folder: string): Dirent[] {
  try {
    // An error costs more than the whole listing.
    return statOf(folder) ? readdirSync(folder, { withFileTypes: true }) : [];
  } catch (error) {
    if (hasCode(error, "ENOENT")) return [];
    throw error;
  }
}

/** Not hidden, nor the filesystem's own folder, which only root may look into. */
export function isVisible({ name }: Dirent): boolean {
  return !name.startsWith(".") && name !== "lost+found";
}

export function visibleIn(folder: string): string[] {
  return entriesOf(folder).flatMap((entry) => (isVisible(entry) ? `${folder}/${entry.name}` : []));
}
