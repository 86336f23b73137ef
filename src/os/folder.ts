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

/** The paths in `folder` that are not hidden, nor the filesystem's own folder, which only root may look into. */
export function visibleIn(folder: string): string[] {
  return entriesOf(folder).flatMap(({ name }) =>
    name.startsWith(".") || name === "lost+found" ? [] : `${folder}/${name}`,
  );
}
