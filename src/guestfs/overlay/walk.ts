import type { FsNode } from "../node.js";
import { LimitExceededError } from "../../errors.js";
import type { FileEntry } from "./entry.js";
import { isOpaque, readLink, typeOf } from "./upper.js";

/** No path of 4,096 bytes, the most that Linux takes, goes deeper. */
const MAX_DEPTH = 2048;

export interface Child {
  readonly name: string;
  readonly node: FsNode;
}

/** A directory's size starts at nothing, for a caller that totals it. */
export type OpenEntry = { -readonly [Key in keyof FileEntry]: FileEntry[Key] };

export function byName(a: { name: string }, b: { name: string }): number {
  return a.name < b.name ? -1 : Number(a.name > b.name);
}

/** One descent through a upper's directories, which ends even if they form a loop. */
export class Walk {
  readonly #entered = new Set<number>();

  /** In the order of their names. */
  async children(directory: FsNode, depth: number): Promise<Child[]> {
    if (this.#entered.has(directory.id)) throw directory.damaged("is a directory that lies in two places");
    if (depth > MAX_DEPTH)
      throw new LimitExceededError(`Directories are nested more than ${MAX_DEPTH} deep`, "Name one that lies deeper.");
    this.#entered.add(directory.id);

    const entries = await directory.volume.pace.sorted(await directory.entries(), byName);
    const nodes = await directory.open(entries);
    return entries.map(({ name }, index) => ({ name, node: nodes[index] as FsNode }));
  }
}

export async function toFileEntry(path: string, node: FsNode): Promise<OpenEntry> {
  const type = typeOf(node);
  return {
    path,
    type,
    sizeBytes: type === "directory" ? 0 : node.size,
    allocatedBytes: node.allocated,
    mode: node.permissions,
    uid: node.uid,
    gid: node.gid,
    modifiedAt: node.modified,
    target: type === "symlink" ? await readLink(node) : null,
    opaque: type === "directory" && (await isOpaque(node)),
  };
}
