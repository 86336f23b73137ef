import { LimitExceededError } from "../errors.js";
import { childPath } from "./names.js";
import { type Child, type DirectoryEntry, type FsNode, NodeMap } from "./node.js";

/** No path of 4,096 bytes, the most that Linux takes, goes deeper. */
const MAX_DEPTH = 2048;
export const OPENED_AT_ONCE = 256;

export interface Located {
  /** With no symlinks, `.` or `..` left in it. */
  readonly path: string;
  readonly node: FsNode;
}

export interface Visit extends Located, Child {
  /** 1 for an entry of the directory where the walk began. */
  readonly depth: number;
}

export function byName(a: { name: string }, b: { name: string }): number {
  return a.name < b.name ? -1 : Number(a.name > b.name);
}

/** One descent through directories, which ends even if they form a loop. */
export class Descent {
  readonly #entered = new NodeMap<true>();

  /** In the order of their names. */
  async entriesOf(directory: FsNode, depth: number): Promise<DirectoryEntry[]> {
    if (this.#entered.claim(directory, true)) throw directory.damaged("is a directory that lies in two places");
    if (depth > MAX_DEPTH)
      throw new LimitExceededError(`Directories are nested more than ${MAX_DEPTH} deep`, "Name one that lies deeper.");
    return directory.volume.pace.sorted(await directory.entries(), byName);
  }
}

/**
 * Everything under `start`, each directory before its entries, in the order of their names. It comes in batches, since
 * an `await` for each would cost more than finding it.
 */
export async function* walk(start: Located, descend?: (directory: Visit) => boolean): AsyncGenerator<Visit[]> {
  if (start.node.kind !== "directory") return;
  const descent = new Descent();
  const { pace } = start.node.volume;
  /** Both lists are backwards, so that what is done with can be dropped from their ends. */
  const levels: Array<{ directory: Located; unopened: DirectoryEntry[]; opened: Child[] }> = [];
  const enter = async (directory: Located): Promise<void> => {
    const entries = await descent.entriesOf(directory.node, levels.length + 1);
    levels.push({ directory, unopened: entries.reverse(), opened: [] });
  };

  await enter(start);
  let batch: Visit[] = [];
  for (let level; (level = levels.at(-1));) {
    const child = level.opened.pop();
    if (!child) {
      if (level.unopened.length === 0) levels.pop();
      else level.opened = await level.directory.node.open(level.unopened.splice(-OPENED_AT_ONCE));
      continue;
    }
    const { name, node } = child;
    const visit = { path: childPath(level.directory.path, name), name, node, depth: levels.length };
    if (node.kind === "directory" && (!descend || descend(visit))) await enter(visit);
    if (batch.push(visit) < OPENED_AT_ONCE) continue;
    if (pace.due) await pace.rest();
    yield batch;
    batch = [];
  }
  if (batch.length > 0) yield batch;
}
