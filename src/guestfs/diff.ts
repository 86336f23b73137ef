import type { OperationOptions } from "../progress.js";
import { roughMeter } from "./read.js";
import type { FileChange, FileEntry, ImageIdentity } from "./entry.js";
import { toFileEntry } from "./file-entry.js";
import { childPath } from "./names.js";
import type { DirectoryEntry, FsNode } from "./node.js";
import type { Guest, View } from "./overlay/guest.js";
import { isWhiteout, recordsOf } from "./overlay/records.js";
import { resolveWritten, resolvePath, tryResolve, withoutImageNote } from "./overlay/resolve.js";
import { Comparer } from "./same.js";
import { Descent, OPENED_AT_ONCE } from "./walk.js";

export interface DiffRequest extends OperationOptions {
  readonly path?: string;
  readonly patch?: boolean;
  /** Given when the two differ. */
  readonly images?: { readonly before: ImageIdentity; readonly after: ImageIdentity };
  readonly onNote?: (note: string) => void;
}

/** One snapshot's tree. */
interface Tree {
  readonly guest: Guest;
  readonly view: View;
  readonly descent: Descent;
}

/** What one snapshot has at a path. */
interface Side {
  readonly tree: Tree;
  /** A whiteout counts as nothing. */
  readonly node: FsNode | undefined;
  /** Whether an image that is not at hand shows through at this path, if it has anything there. */
  readonly unseen: boolean;
}

interface Pair {
  readonly path: string;
  readonly from: Side;
  readonly to: Side;
}

/** How the guests' files differ, in the order of a listing. Unless both images can be read, the uppers are compared. */
export async function* diffTrees(before: Guest, after: Guest, request: DiffRequest): AsyncGenerator<FileChange[]> {
  const lack = (await before.merged()).lacksImage ?? (await after.merged()).lacksImage;
  if (lack) request.onNote?.(withoutImageNote(lack));
  const top = async (guest: Guest): Promise<Side> => {
    const view = lack ? guest.own : await guest.merged();
    return { tree: { guest, view, descent: new Descent() }, node: view.root, unseen: Boolean(lack) };
  };
  const root = { path: "/", from: await top(before), to: await top(after) };
  const wanted = request.path === undefined ? [] : await namesOf(root, request.path);
  const comparer = new Comparer(Boolean(lack), roughMeter(request, "comparing", await after.bytesInUse()));
  const patches = request.patch ? await import("./patch.js") : undefined;
  const { pace } = after.written.volume;

  const batch: FileChange[] = [];
  /** Each level holds the pairs that wait in one directory, backwards, and the source of more. */
  const levels: Array<{ waiting: Pair[]; more?: AsyncGenerator<Pair[]> }> = [{ waiting: [root] }];
  for (let level; (level = levels.at(-1));) {
    const pair = level.waiting.pop();
    if (!pair) {
      const next = await level.more?.next();
      if (next && !next.done) level.waiting = next.value.reverse();
      else levels.pop();
      continue;
    }
    if (pace.due) await pace.rest();
    const { path, from, to } = pair;
    const depth = levels.length - 1;
    // As a change of its own, so that no caller takes an empty list to mean that the guests see the same files.
    const images = depth === 0 && request.images && { images: { ...request.images, compared: !lack } };
    const change = images ? "changed" : depth >= wanted.length && (await changeOf(pair, comparer));
    if (change) {
      const patch =
        (from.node?.kind === "file" || to.node?.kind === "file") &&
        (await patches?.patchOf([from.node, to.node], !lack));
      const [a, b] = [await entryOf(path, from), await entryOf(path, to)];
      batch.push({ path, change, before: a, after: b, ...images, ...(patch && { patch }) });
      if (patch || batch.length === OPENED_AT_ONCE) yield batch.splice(0);
    }
    if (from.node?.kind === "directory" || to.node?.kind === "directory")
      levels.push({ waiting: [], more: pairsUnder(pair, depth + 1, wanted[depth]) });
  }
  yield batch;
}

/** The names that lead to `path`, which at least one of the snapshots has to have. */
async function namesOf({ from, to }: Pair, path: string): Promise<string[]> {
  const { guest, view } = to.tree;
  const found =
    (await tryResolve(view, path, "keep")) ??
    (await tryResolve(from.tree.view, path, "keep")) ??
    (await (view.raw ? resolveWritten(guest, path) : resolvePath(view, path, "keep")));
  return found.path.split("/").filter(Boolean);
}

async function changeOf({ from, to }: Pair, comparer: Comparer): Promise<FileChange["change"] | false> {
  if (from.node && to.node) return !(await comparer.same(from.node, to.node)) && "changed";
  if (from.node || to.node) return to.node ? "added" : "deleted";
  // A whiteout on one side tells that the image has it.
  return from.unseen !== to.unseen && (to.unseen ? "added" : "deleted");
}

async function entryOf(path: string, { tree, node }: Side): Promise<FileEntry | null> {
  return node ? toFileEntry(tree.guest, tree.view, { path, node }) : null;
}

/** The entries of two directories, matched by name, in batches. With `only`, just that name. */
async function* pairsUnder({ path, from, to }: Pair, depth: number, only?: string): AsyncGenerator<Pair[]> {
  const [left, right] = [await enter(from, depth), await enter(to, depth)];
  for (let l = 0, r = 0; l < left.entries.length || r < right.entries.length;) {
    const [names, leftStart, rightStart]: [string[], number, number] = [[], l, r];
    while (names.length < OPENED_AT_ONCE && (l < left.entries.length || r < right.entries.length)) {
      const [x, y] = [left.entries[l]?.name, right.entries[r]?.name];
      const name = (x === undefined || (y !== undefined && y < x) ? y : x) as string;
      if (x === name) l++;
      if (y === name) r++;
      if (only === undefined || name === only) names.push(name);
    }
    const among = (entries: DirectoryEntry[]): DirectoryEntry[] =>
      only === undefined ? entries : entries.filter(({ name }) => name === only);
    const leftOf = await left.open(among(left.entries.slice(leftStart, l)));
    const rightOf = await right.open(among(right.entries.slice(rightStart, r)));
    yield names
      .map((name) => ({ path: childPath(path, name), from: leftOf(name), to: rightOf(name) }))
      .filter((pair) => !isSameNode(pair.from.node, pair.to.node));
  }
}

/** True for a part of a shared image that neither guest touched, which need not be read. */
function isSameNode(a: FsNode | undefined, b: FsNode | undefined): boolean {
  return a !== undefined && a.volume === b?.volume && a.id === b.id;
}

/** Anything in the upper covers the image at its path, except a plain directory, which merges with it. */
async function enter(
  { tree, node, unseen }: Side,
  depth: number,
): Promise<{ entries: DirectoryEntry[]; open: (entries: DirectoryEntry[]) => Promise<(name: string) => Side> }> {
  const directory = node?.kind === "directory" ? node : undefined;
  const showing = unseen && !(directory && (await recordsOf(directory)).opaque);
  return {
    entries: directory ? await tree.descent.entriesOf(directory, depth) : [],
    async open(entries) {
      const children = new Map((await directory?.open(entries))?.map((child) => [child.name, child.node]));
      return (name) => {
        const child = children.get(name);
        const deleted = child && tree.view.raw && isWhiteout(child);
        return { tree, node: deleted ? undefined : child, unseen: showing && (!child || child.kind === "directory") };
      };
    },
  };
}
