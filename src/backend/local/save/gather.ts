// Finds and opens everything that one archive will hold, before any of it is written.
import { isDeepStrictEqual } from "node:util";
import { titleOf } from "../../../artifact/directory.js";
import { checkGeneration } from "../../../artifact/names.js";
import { totalLength } from "../../../disk/extents.js";
import type { Sources } from "../../../disk/source-file.js";
import { InvalidArgumentError, SnapshotNotFoundError, UnsupportedError } from "../../../errors.js";
import { type ImageSource, openImage } from "../../../image/outgoing.js";
import { identitiesOf } from "../../../index/catalog.js";
import { loadCatalog } from "../../../index/refresh.js";
import type { Home } from "../../../msb/home.js";
import type { OperationOptions } from "../../../progress.js";
import { openSoundCopy } from "../../../store/copies.js";
import { type OpenSnapshot, openSnapshot } from "../../../store/open.js";
import { outgoing, type OutgoingFile, type OutgoingSnapshot, scanBlocks } from "../../../store/outgoing.js";
import type { Target } from "../../../store/resolve.js";
import type { ArchiveMember } from "./members.js";
import type { SaveOptions } from "./types.js";

export interface SaveRequest extends SaveOptions {
  readonly since?: Target;
}

export interface ArchivePlan {
  /** Ancestors first, and the head last. */
  readonly snapshots: readonly OutgoingSnapshot[];
  readonly head: OutgoingSnapshot;
  readonly withParents: boolean;
  /** What a delta holds in place of the snapshots' own members. */
  readonly deltaMembers?: readonly ArchiveMember[];
  /** What suits it better than the default. */
  readonly compression?: { readonly level: number; readonly mostThreads: number };
  /** How many of the head's oldest layers are left out, as in a delta of msb 0.7. */
  readonly omittedLayers?: number;
  /** By path in the cache, in the order in which msb writes them. */
  readonly imageFiles: ReadonlyMap<string, Buffer | ImageSource>;
  readonly sources: Sources;
  readonly bytes: number;
  readonly notes: readonly string[];
}

export async function gather(home: Home, target: Target, sources: Sources, request: SaveRequest): Promise<ArchivePlan> {
  const { signal, since, withParents = false } = request;
  checkGeneration(request.msb);
  const opened = await openSnapshot(home, target, sources, signal);
  const openedBase = since === undefined ? null : await openSnapshot(home, since, sources, signal);
  const chain = withParents ? await withAncestors(home, opened, openedBase, sources, request) : [opened];
  const imageFiles = request.withImage
    ? await openImage(home, opened.descriptor.image, sources, request)
    : new Map<string, ImageSource>();

  const own = opened.descriptor.generation === "0.7" ? "0.7" : "0.6";
  const options = { ...request, msb: request.msb ?? own } as const;
  const snapshots: OutgoingSnapshot[] = [];
  for (const link of chain) snapshots.push(await outgoing(link, snapshots.at(-1)?.descriptor.digest ?? null, options));
  if (options.msb === "0.7") await checkLayeredChain(snapshots, request);
  const notes: string[] = [];
  if (imageFiles.size > 0 && new Set(chain.map(({ descriptor }) => descriptor.image.manifestDigest)).size > 1) {
    notes.push(`only the image of ${titleOf(opened)} is included: some ancestors use another`);
  }
  const plan = planOf(snapshots, sources, imageFiles);
  const whole = {
    ...plan,
    withParents,
    omittedLayers: omittedOf(plan.head, request),
    notes: [...plan.notes, ...notes],
  };
  return openedBase ? (await import("./deltas.js")).asDelta(whole, openedBase, request) : whole;
}

/** An archive of snapshots whose files are open, and need be in no store. */
export function planOf(
  snapshots: readonly OutgoingSnapshot[],
  sources: Sources,
  imageFiles: ArchivePlan["imageFiles"] = new Map(),
): ArchivePlan {
  const contents = [...snapshots.flatMap(({ files }) => files.map(({ disk }) => disk)), ...imageFiles.values()];
  return {
    snapshots,
    head: snapshots.at(-1) as OutgoingSnapshot,
    withParents: false,
    imageFiles,
    sources,
    bytes: contents.reduce((sum, each) => sum + ("pieces" in each ? totalLength(each.pieces) : 0), 0),
    notes: snapshots.flatMap((snapshot) => snapshot.notes),
  };
}

function omittedOf({ descriptor }: OutgoingSnapshot, { lastLayers, withParents, since }: SaveRequest): number {
  if (lastLayers === undefined) return 0;
  const count = descriptor.layers.length;
  if (descriptor.generation !== "0.7" || withParents || since !== undefined) {
    throw new InvalidArgumentError(
      "Only one snapshot in the format of msb 0.7 can be saved without some of its layers",
      "Leave --last-layers out, or else --with-parents, --since and --msb 0.6.",
    );
  }
  if (Number.isInteger(lastLayers) && lastLayers >= 1 && lastLayers <= count) return count - lastLayers;
  throw new InvalidArgumentError(`The snapshot does not have ${lastLayers} layers to save`, `Give 1 to ${count}.`);
}

/** An archive of 0.7 links snapshots by id, and has one place for each layer id. */
async function checkLayeredChain(snapshots: readonly OutgoingSnapshot[], options: SaveRequest): Promise<void> {
  const refuse = (problem: string): Error => new UnsupportedError(problem, "Save each on its own, or with --msb 0.6.");
  const rootOf = async (file: OutgoingFile): Promise<string | null> =>
    file.expected?.digest ?? (await scanBlocks(file, true, options)).root;
  const layers = new Map<string, OutgoingFile>();
  for (const [index, { descriptor, files }] of snapshots.entries()) {
    if (index > 0 && descriptor.parent !== snapshots[index - 1]?.descriptor.id)
      throw refuse(`The parent of ${descriptor.id} is here only as a conversion, which has another id`);
    for (const file of files.slice(0, descriptor.layers.length)) {
      const first = layers.get(file.file);
      if (!first) layers.set(file.file, file);
      else if (!isDeepStrictEqual(first.integrity, file.integrity) || (await rootOf(first)) !== (await rootOf(file)))
        throw refuse(`Two snapshots of the chain hold or record ${file.file} differently`);
    }
  }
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
