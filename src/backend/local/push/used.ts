// The folder remotes that a home has used, so that an unplugged drive is not taken for a new remote.
import { existsSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { hexOf, sha256Of } from "../../../artifact/digest.js";
import { replaceFile } from "../../../os/staging.js";
import { FileNotFoundError } from "../../../errors.js";
import type { Home } from "../../../msb/home.js";

const HINT = "Check the path, and that its drive is mounted. To start a new remote there, push with --create.";

/** Throws if a push would have to make more than a new remote's own folder. */
export function checkMounted(home: Home, location: string): void {
  if (!isAbsolute(location) || existsSync(join(location, "snapshots"))) return;
  // A mount point is still there without its drive, but empty.
  if (existsSync(markOf(home, location)))
    throw new FileNotFoundError(`The remote ${location}, which this home has used before, is gone or empty`, HINT);
  if (!existsSync(dirname(location)))
    throw new FileNotFoundError(`The folder ${dirname(location)} does not exist`, HINT);
}

/** A home that cannot be written to fails nothing. */
export async function markUsed(home: Home, location: string): Promise<void> {
  const mark = markOf(home, location);
  if (isAbsolute(location) && !existsSync(mark)) await replaceFile(mark, "").catch(() => {});
}

function markOf(home: Home, location: string): string {
  return join(home.state, "remotes", hexOf(sha256Of(location)));
}
