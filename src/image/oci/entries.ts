// A tree in overlayfs's terms, as the entries of an OCI layer.
import { posix } from "node:path";
import { UnsupportedError } from "../../errors.js";
import { childPath } from "../../guestfs/names.js";
import type { DirectoryEntry, FsNode } from "../../guestfs/node.js";
import { isWhiteout, recordsOf } from "../../guestfs/overlay/records.js";
import type { TarEntry } from "../../guestfs/tar/stream.js";
import { type Located, type Visit, walk } from "../../guestfs/walk.js";

const WHITEOUT = ".wh.";
const OPAQUE = ".wh..wh..opq";

/** Everything under a root that lies over nothing. */
export async function* wholeEntries(root: FsNode): AsyncGenerator<TarEntry> {
  yield { path: ".", node: root };
  yield* entriesUnder({ path: "/", node: root });
}

/** One layer of an image, as msb keeps it. */
export async function* imageLayerEntries(root: FsNode): AsyncGenerator<TarEntry> {
  yield { path: ".", node: root };
  if ((await recordsOf(root)).opaque) yield marker("/", OPAQUE, root);
  yield* changesUnder(root, null);
}

/** What a guest wrote. `seen` is its root as it saw it, which has the content that the upper only points to. */
export async function* upperEntries(upper: FsNode, seen: FsNode): AsyncGenerator<TarEntry> {
  yield { path: ".", node: upper };
  yield* changesUnder(upper, new Trail(seen));
}

async function* changesUnder(root: FsNode, seen: Trail | null): AsyncGenerator<TarEntry> {
  /** The depth of the directory above that was written whole, and of the first one that hides what is below. */
  let [wholeAt, opaqueAt] = [Infinity, Infinity];
  for await (const visits of walk({ path: "/", node: root })) {
    for (const visit of visits) {
      const { path, name, node, depth } = visit;
      if (depth > wholeAt) continue;
      wholeAt = Infinity;
      if (depth <= opaqueAt) opaqueAt = Infinity;
      // A socket cannot be written, but what it covered must not come back.
      if (isWhiteout(node) || node.kind === "socket") {
        if (depth < opaqueAt && !name.startsWith(WHITEOUT)) yield marker(posix.dirname(path), WHITEOUT + name, node);
        continue;
      }
      const { opaque, redirect, metacopy } = await recordsOf(node);
      const isMoved = seen !== null && node.kind === "directory" && redirect !== null;
      // A name of the image's that begins like a whiteout, as AUFS's own folders do, goes back as it came.
      yield seen ? entryOf(visit, metacopy ? await seen.find(path) : node) : { path: path.slice(1), node };
      if (opaque || isMoved) {
        yield marker(path, OPAQUE, node);
        opaqueAt = Math.min(opaqueAt, depth);
      }
      // A layer cannot say that a directory of the image was renamed, so it holds all of it.
      if (isMoved) yield* entriesUnder({ path, node: await seen.find(path) });
      if (isMoved) wholeAt = depth;
    }
  }
}

async function* entriesUnder(start: Located): AsyncGenerator<TarEntry> {
  for await (const visits of walk(start)) for (const visit of visits) yield entryOf(visit, visit.node);
}

function entryOf({ path, name }: Visit, node: FsNode): TarEntry {
  if (!name.startsWith(WHITEOUT)) return { path: path.slice(1), node };
  throw new UnsupportedError(
    `An OCI image cannot hold ${JSON.stringify(path)}, since a name that begins with ${WHITEOUT} deletes a file there`,
    "Rename or delete it in a sandbox, and take a new snapshot.",
  );
}

function marker(directory: string, name: string, node: FsNode): TarEntry {
  return { path: childPath(directory, name).slice(1), node, empty: true, permissions: 0 };
}

/** Finds paths that come in a walk's order, and lists each directory once however many of its files are asked for. */
class Trail {
  readonly #levels: Array<{ name: string; node: FsNode; entries?: Map<string, DirectoryEntry> }>;

  constructor(root: FsNode) {
    this.#levels = [{ name: "", node: root }];
  }

  async find(path: string): Promise<FsNode> {
    const levels = this.#levels;
    let [parent] = levels as [(typeof levels)[number]];
    for (const [depth, name] of path.split("/").entries()) {
      if (levels[depth]?.name !== name) {
        parent.entries ??= new Map((await parent.node.entries()).map((entry) => [entry.name, entry]));
        const entry = parent.entries.get(name);
        const [child] = await parent.node.open(entry ? [entry] : []);
        if (!child) throw parent.node.damaged("has two entries of one name");
        levels.splice(depth, Infinity, child);
      }
      parent = levels[depth] as typeof parent;
    }
    return parent.node;
  }
}
