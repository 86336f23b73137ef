// Finds and opens everything that one archive will hold, before any of it is written.
import { titleOf } from "../../../artifact/directory.js";
import { totalLength } from "../../../disk/extents.js";
import type { Sources } from "../../../disk/source-file.js";
import { SnapshotNotFoundError } from "../../../errors.js";
import { type ImageSource, openImage } from "../../../image/outgoing.js";
import { identitiesOf } from "../../../index/catalog.js";
import { loadCatalog } from "../../../index/refresh.js";
import type { Home } from "../../../msb/home.js";
import type { OperationOptions } from "../../../progress.js";
import { openSoundCopy } from "../../../store/copies.js";
import { type OpenSnapshot, openSnapshot } from "../../../store/open.js";
import { outgoing, type OutgoingSnapshot } from "../../../store/outgoing.js";
import type { Target } from "../../../store/resolve.js";
import type { SaveOptions } from "./types.js";

export interface SaveRequest extends SaveOptions {
  readonly since?: Target;
}

export interface ArchivePlan {
  /** Ancestors first, and the head last. */
  readonly snapshots: readonly OutgoingSnapshot[];
  readonly head: OutgoingSnapshot;
  readonly withParents: boolean;
  /** What a delta is taken against. */
  readonly base: OutgoingSnapshot | null;
  /** By path in the cache, in the order in which msb writes them. */
  readonly imageFiles: ReadonlyMap<string, Buffer | ImageSource>;
  readonly sources: Sources;
  readonly bytes: number;
  readonly notes: readonly string[];
}

export async function gather(home: Home, target: Target, sources: Sources, request: SaveRequest): Promise<ArchivePlan> {
  const { signal, since, withParents = false } = request;
  const opened = await openSnapshot(home, target, sources, signal);
  const openedBase = since === undefined ? null : await openSnapshot(home, since, sources, signal);
  const chain = withParents ? await withAncestors(home, opened, openedBase, sources, request) : [opened];
  const imageFiles = request.withImage
    ? await openImage(home, opened.descriptor.image, sources, request)
    : new Map<string, ImageSource>();

  const base = openedBase && (await outgoing(openedBase, null, request));
  const snapshots: OutgoingSnapshot[] = [];
  for (const link of chain) snapshots.push(await outgoing(link, snapshots.at(-1)?.descriptor.digest ?? null, request));
  const notes = snapshots.flatMap((snapshot) => snapshot.notes);
  if (imageFiles.size > 0 && new Set(chain.map(({ descriptor }) => descriptor.image.manifestDigest)).size > 1) {
    notes.push(`only the image of ${titleOf(opened)} is included: some ancestors use another`);
  }
  const sizes = [...snapshots.flatMap(({ files }) => files.map(({ disk }) => disk)), ...imageFiles.values()].map(
    (each) => ("pieces" in each ? totalLength(each.pieces) : 0),
  );
  return {
    snapshots,
    head: snapshots.at(-1) as OutgoingSnapshot,
    withParents,
    base,
    imageFiles,
    sources,
    bytes: sizes.reduce((sum, size) => sum + size, 0),
    notes,
  };
}

/** Back to the root, or to the base of a delta, which the receiver already has. */
async function withAncestors(
  home: Home,
  head: OpenSnapshot,
  base: OpenSnapshot | null,
  sources: Sources,
  options: OperationOptions,
): Promise<OpenSnapshot[]> {
  const chain = [head];
  const catalog = head.descriptor.parent ? await loadCatalog(home, "read") : null;
  const reached = new Set([...identitiesOf(head), ...(base ? identitiesOf(base) : [])]);
  for (let child = head; child.descriptor.parent && !reached.has(child.descriptor.parent); chain.unshift(child)) {
    const copies = catalog?.withIdentity(child.descriptor.parent) ?? [];
    if (copies.length === 0) {
      throw new SnapshotNotFoundError(
        `The chain is broken: ${child.descriptor.parent}, the parent of ${titleOf(child)}, is not here`,
        "Load it first, or save without --with-parents: each snapshot holds its whole disk.",
      );
    }
    child = await openSoundCopy(home, copies, sources, options);
    for (const identity of identitiesOf(child)) reached.add(identity);
  }
  return chain;
}
