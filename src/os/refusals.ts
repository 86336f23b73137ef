// What a filesystem will not do, said with the file and the cause.
import { accessSync, constants, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { hasCode, StorageError } from "../errors.js";
import { entriesOf } from "./folder.js";
import { statOf } from "./stamp.js";

/** Explains EFBIG, which names no file. Any other error passes through. */
export function tooLarge(error: unknown, what: string, path: string): unknown {
  if (!hasCode(error, "EFBIG")) return error;
  return new StorageError(
    `${what} is larger than a file may be in ${path.replace(/\/\.msbsnap-staging-.*/, "")} (EFBIG)`,
    "FAT32 holds less than 4 GiB in a file: choose another filesystem, or check `ulimit -f`.",
    { cause: error },
  );
}

/** Refuses what could be renamed out of sight but not then deleted. Another process may remove it meanwhile. */
export function checkRemovable(path: string): void {
  const refuse = (problem: string, hint: string): never => {
    throw new StorageError(`${path} cannot be deleted, because ${problem}`, hint);
  };
  const visit = (entry: string): void => {
    const stats = statOf(entry);
    if (!stats || stats.isSymbolicLink()) return;
    const isFolder = stats.isDirectory();
    const parent = isFolder && statSync(dirname(entry), { throwIfNoEntry: false });
    if (parent && parent.dev !== stats.dev) refuse(`${entry} is a mount point`, "Unmount it first.");
    try {
      accessSync(entry, isFolder ? constants.R_OK | constants.W_OK | constants.X_OK : constants.W_OK);
    } catch (error) {
      if (hasCode(error, "EPERM"))
        refuse(`${entry} is locked`, "Unlock it first, with `chattr -i` or, on macOS, `chflags nouchg`.");
      // A file's own mode does not keep it from being deleted.
      if (isFolder && hasCode(error, "EACCES"))
        refuse(`${entry} is write-protected`, "Check its owner, and allow writing with `chmod u+rwx`.");
    }
    if (isFolder) for (const { name } of entriesOf(entry)) visit(join(entry, name));
  };
  visit(path);
}
