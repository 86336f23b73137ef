import { isDeepStrictEqual } from "node:util";
import type { FsNode } from "../node.js";
import { type DiskReader, endOf, unite } from "../../disk/extents.js";
import { meter, type OperationOptions } from "../../progress.js";
import type { FileChange, FileEntry } from "./entry.js";
import { childPath, isOpaque, openUpper, OVERLAY, typeOf } from "./upper.js";
import { CHUNK } from "./read.js";
import { byName, type Child, toFileEntry, Walk } from "./walk.js";

/** The records of overlayfs that change what the guest sees. The others are its bookkeeping. */
const VISIBLE_RECORDS = new Set(["opaque", "redirect", "metacopy"].map((name) => OVERLAY + name));

/** One snapshot's view of a path. */
interface Side {
  readonly walk: Walk;
  /** What the upper has there. A whiteout counts as nothing. */
  readonly node: FsNode | undefined;
  /** Whether the image shows through at this path, if it has anything there. */
  readonly image: boolean;
}

/** How the guest's files differ between two disks, in the order of a listing. `images` is for two that differ. */
export async function diffTrees(
  a: DiskReader,
  b: DiskReader,
  options: OperationOptions,
  images?: FileChange["images"],
): Promise<FileChange[]> {
  const [first, second] = [await openUpper(a, options.signal), await openUpper(b, options.signal)];
  const { volume } = second.node;
  const advance = meter(options, "comparing", await second.bytesInUse());
  const buffers = [Buffer.allocUnsafe(CHUNK), Buffer.allocUnsafe(CHUNK)] as const;
  const changes: FileChange[] = [];

  const compare = async (path: string, from: Side, to: Side, depth: number): Promise<void> => {
    if (volume.pace.due) await volume.pace.rest();
    const change =
      from.node && to.node ? !(await same(from.node, to.node, buffers, advance)) && "changed" : appearance(from, to);
    if (change) changes.push({ path, change, before: await entryOf(path, from), after: await entryOf(path, to) });
    if (from.node?.kind !== "directory" && to.node?.kind !== "directory") return;

    const [left, right] = [await enter(from, depth), await enter(to, depth)];
    for (const [x, y] of pairUp(left.children, right.children))
      await compare(childPath(path, ((x ?? y) as Child).name), left.sideOf(x), right.sideOf(y), depth + 1);
  };

  const top = (node: FsNode): Side => ({ walk: new Walk(), node, image: true });
  await compare("/", top(first.node), top(second.node), 1);
  if (!images) return changes;
  // As a change of its own, so that no caller takes an empty list to mean that the guests see the same files.
  const [before, after] = [await toFileEntry("/", first.node), await toFileEntry("/", second.node)];
  return [{ path: "/", change: "changed", before, after, images }, ...changes.filter(({ path }) => path !== "/")];
}

/** The change at a path that at most one of the uppers holds. */
function appearance(from: Side, to: Side): "added" | "deleted" | undefined {
  if (from.node || to.node) return to.node ? "added" : "deleted";
  // A whiteout on one side tells that the image has it.
  if (from.image !== to.image) return to.image ? "added" : "deleted";
  return undefined;
}

async function entryOf(path: string, { node }: Side): Promise<FileEntry | null> {
  return node ? toFileEntry(path, node) : null;
}

/** Anything in the upper covers the image at its path, except a plain directory, which merges with it. */
async function enter(
  { walk, node, image }: Side,
  depth: number,
): Promise<{ children: Child[]; sideOf: (child: Child | undefined) => Side }> {
  const directory = node?.kind === "directory" ? node : undefined;
  const merged = image && !(directory && (await isOpaque(directory)));
  return {
    children: directory ? await walk.children(directory, depth) : [],
    sideOf: (child) => ({
      walk,
      node: child && typeOf(child.node) !== "whiteout" ? child.node : undefined,
      image: merged && (!child || child.node.kind === "directory"),
    }),
  };
}

/** Matches two sorted lists by name. */
function* pairUp(left: readonly Child[], right: readonly Child[]): Generator<[Child | undefined, Child | undefined]> {
  for (let l = 0, r = 0; l < left.length || r < right.length;) {
    const [x, y] = [left[l], right[r]];
    const order = x && y ? byName(x, y) : x ? -1 : 1;
    yield [order <= 0 ? left[l++] : undefined, order >= 0 ? right[r++] : undefined];
  }
}

/** Times are left out: a boot rewrites files without changing them, and equal times prove nothing. */
async function same(
  a: FsNode,
  b: FsNode,
  buffers: readonly [Buffer, Buffer],
  advance: (bytes: number) => void,
): Promise<boolean> {
  const { kind } = a;
  if (kind !== b.kind || a.permissions !== b.permissions || a.uid !== b.uid || a.gid !== b.gid) return false;
  if ((a.hasXattrs || b.hasXattrs) && !isDeepStrictEqual(await visibleXattrs(a), await visibleXattrs(b))) return false;
  if (kind !== "file" && kind !== "symlink") return !kind.endsWith("-device") || a.device === b.device;
  if (a.size !== b.size) return false;

  const [first, second] = [await a.content(), await b.content()];
  // Holes that both have are skipped.
  for (const extent of unite(first.stored.concat(second.stored))) {
    for (let offset = extent.offset; offset < endOf(extent); offset += CHUNK) {
      const length = Math.min(CHUNK, endOf(extent) - offset);
      const [x, y] = [buffers[0].subarray(0, length), buffers[1].subarray(0, length)];
      await Promise.all([first.read(x, offset), second.read(y, offset)]);
      advance(length);
      if (!x.equals(y)) return false;
    }
  }
  return true;
}

async function visibleXattrs(node: FsNode): Promise<Map<string, Buffer>> {
  const xattrs = await node.xattrs();
  for (const name of xattrs.keys()) if (name.startsWith(OVERLAY) && !VISIBLE_RECORDS.has(name)) xattrs.delete(name);
  return xattrs;
}
