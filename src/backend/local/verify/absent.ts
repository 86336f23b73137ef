// What should be in a home and is not. A listing passes over it, so a check of everything would succeed on nothing.
import { existsSync, readlinkSync } from "node:fs";
import { visibleIn } from "../../../os/folder.js";
import { statOf } from "../../../os/stamp.js";
import { FileNotFoundError } from "../../../errors.js";
import { rememberedPaths } from "../../../index/outside.js";
import type { Home } from "../../../msb/home.js";

export function checkHomeIsThere(home: Home): void {
  if (!existsSync(home.root))
    throw new FileNotFoundError(`The home ${home.root} does not exist`, "Check MSB_HOME, and attach its drive.");
  if (dangles(home.snapshots)) throw danglingLink(home.snapshots);
}

/** Links among the snapshots that lead nowhere. With `remembered`, also the folders elsewhere that are gone. */
export function absentSnapshots(home: Home, remembered: boolean): Array<{ path: string; fault: FileNotFoundError }> {
  const links = visibleIn(home.snapshots).filter(dangles);
  const gone = remembered ? rememberedPaths(home).filter((path) => !existsSync(path)) : [];
  return [
    ...links.map((path) => ({ path, fault: danglingLink(path) })),
    ...gone.map((path) => ({
      path,
      fault: new FileNotFoundError(
        `The snapshot that was at ${path} is gone`,
        `Attach its drive. If it was deleted, delete the link to it in ${home.state}/places.`,
      ),
    })),
  ];
}

function dangles(path: string): boolean {
  return Boolean(statOf(path)?.isSymbolicLink()) && !existsSync(path);
}

function danglingLink(path: string): FileNotFoundError {
  return new FileNotFoundError(
    `${path} is a link to ${readlinkSync(path)}, which is not there`,
    "Attach its drive, or delete the link.",
  );
}
