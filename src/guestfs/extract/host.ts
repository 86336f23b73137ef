// How the guest's names and attributes meet the host's filesystem.
import { chmodSync, lchownSync, lutimesSync } from "node:fs";
import { hasCode } from "../../errors.js";
import { setXattr } from "../../os/nodes.js";

/** Bytes only where a name is not UTF-8: Node takes text more quickly. */
export type HostPath = string | Buffer;

export interface Attributes {
  readonly mode: number;
  /** Null where the owner is to stay the user who extracts. */
  readonly owner: readonly [uid: number, gid: number] | null;
  readonly modifiedMs: number;
}

/** How often the host did not allow something. */
export interface Denials {
  owners: number;
  xattrs: number;
}

/** The host takes a name for one that it has already, as macOS does across case, or cannot store the name at all. */
export function isRefusedName(error: unknown): boolean {
  return hasCode(error, "EEXIST", "EILSEQ", "ENAMETOOLONG", "EINVAL");
}

/** The host has no links or special files, as exFAT has none, or does not let this user make one. */
export function isRefusedKind(error: unknown): boolean {
  return hasCode(error, "EPERM", "ENOTSUP", "ENOSYS", "EMLINK");
}

/** Node takes a negative number to mean now. The half microsecond keeps a fraction from being rounded down. */
export function timeOf(ms: number): number | Date {
  return ms < 0 ? new Date(ms) : (ms + 0.0005) / 1000;
}

/** False if the host does not allow it: the user is root only in a namespace, or the filesystem has no such thing. */
export function ifAllowed(change: () => void): boolean {
  try {
    change();
    return true;
  } catch (error) {
    if (hasCode(error, "EPERM", "EACCES", "EINVAL", "ENOTSUP", "E2BIG", "ERANGE", "ENAMETOOLONG")) return false;
    throw error;
  }
}

/** The order matters: a new owner clears setuid and capabilities, and an ACL changes the mode. */
export function applyAttributes(
  path: HostPath,
  { mode, owner, modifiedMs }: Omit<Attributes, "mode"> & { mode: number | null },
  xattrs: ReadonlyMap<string, Buffer> | undefined,
  denials: Denials,
): void {
  if (owner && !ifAllowed(() => lchownSync(path, ...owner))) denials.owners++;
  for (const [name, value] of xattrs ?? []) if (!ifAllowed(() => setXattr(path, name, value))) denials.xattrs++;
  if (mode !== null) ifAllowed(() => chmodSync(path, mode));
  lutimesSync(path, timeOf(modifiedMs), timeOf(modifiedMs));
}
