import { readLink } from "../ext4/content.js";
import { readDirectory } from "../ext4/directory.js";
import { Inode } from "../ext4/inode.js";
import { LimitExceededError } from "../../errors.js";
import type { FileEntry } from "./entry.js";
import { isOpaque, typeOf } from "./upper.js";

/** No path of 4,096 bytes, the most that Linux takes, goes deeper. */
const MAX_DEPTH = 2048;

export interface Child {
  readonly name: string;
  readonly inode: Inode;
}

/** A directory's size starts at nothing, for a caller that totals it. */
export type OpenEntry = { -readonly [Key in keyof FileEntry]: FileEntry[Key] };

export function byName(a: { name: string }, b: { name: string }): number {
  return a.name < b.name ? -1 : Number(a.name > b.name);
}

/** One descent through a layer's directories, which ends even if they form a loop. */
export class Walk {
  readonly #entered = new Set<number>();

  /** In the order of their names. */
  async children(directory: Inode, depth: number): Promise<Child[]> {
    if (this.#entered.has(directory.number)) throw directory.damaged("is a directory that lies in two places");
    if (depth > MAX_DEPTH)
      throw new LimitExceededError(`Directories are nested more than ${MAX_DEPTH} deep`, "Name one that lies deeper.");
    this.#entered.add(directory.number);

    const { volume } = directory;
    const entries = await volume.pace.sorted(await readDirectory(directory), byName);
    const inodes = await Inode.readAll(
      volume,
      entries.map((entry) => entry.inode),
    );
    return entries.map(({ name, inode }) => ({ name, inode: inodes.get(inode) as Inode }));
  }
}

export async function describe(path: string, inode: Inode): Promise<OpenEntry> {
  const type = typeOf(inode);
  return {
    path,
    type,
    sizeBytes: type === "directory" ? 0 : inode.size,
    allocatedBytes: inode.allocated,
    mode: inode.permissions,
    uid: inode.uid,
    gid: inode.gid,
    modifiedAt: inode.modified,
    target: type === "symlink" ? await readLink(inode) : null,
    opaque: type === "directory" && (await isOpaque(inode)),
  };
}
