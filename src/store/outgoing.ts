import { checkPortable } from "../artifact/parse.js";
import { knownHash } from "../artifact/facts.js";
import { checkDigest, shaAlgorithmOf } from "../artifact/integrity.js";
import { type Integrity, type Layer, MERKLE } from "../artifact/descriptor.js";
import { convert, type Described, isFlat, reparent } from "../artifact/convert.js";
import { passOver } from "../pipeline/pass.js";
import { blocksOf, type Disk } from "../disk/disk.js";
import { appendAll, clip, type Extent, subtract, unite } from "../disk/extents.js";
import type { OperationOptions } from "../progress.js";
import { checkLayers, flatDisk, type Opened } from "./open.js";
import { titleOf } from "../backend/record.js";

/** A snapshot of any generation, seen in the one format that we write. Its files are not changed. */
export interface Portable extends Described {
  readonly disk: Disk;
  /** The recorded or kept Merkle root that the disk must have, unless that is not to be checked. */
  readonly expected: Integrity | null;
  readonly title: string;
}

type Options = OperationOptions & { readonly verify?: boolean };

/** `parent` is its parent's digest in the same archive, if that is there. */
export async function portable(opened: Opened, parent: string | null, options: Options): Promise<Portable> {
  const source = opened.descriptor;
  const title = `Snapshot ${titleOf(opened)}`;
  checkPortable(source, titleOf(opened));
  // Only a flat disk's Merkle root can be checked while it is written.
  const checkFirst = !isFlat(source) || shaAlgorithmOf(source.layers[0]?.integrity);
  if (checkFirst && options.verify !== false) await checkLayers(opened, options);

  const disk = await flatDisk(opened, options.signal);
  const needsRoot = !isFlat(source) && options.verify !== false && source.layers.every((layer) => layer.integrity);
  const flatRoot = needsRoot ? (await passOver(disk, { phase: "flattening", hash: true }, options)).root : null;
  let described: Described = { ...opened, notes: [] };
  if (source.generation !== "0.6") described = convert(source, parent, flatRoot);
  else if (parent !== null && parent !== source.parent) described = { ...described, ...reparent(source, parent) };
  const { descriptor, origin, notes } = described;
  const integrity = isFlat(source) ? knownHash(opened, source.layers[0] as Layer) : descriptor.layers[0]?.integrity;
  return {
    descriptor,
    origin,
    disk,
    title,
    notes,
    expected: integrity?.algorithm === MERKLE && options.verify !== false ? integrity : null,
  };
}

export interface Survey {
  readonly root: string | null;
  /** The blocks that are not all zeros. */
  readonly data: readonly Extent[];
  /** The blocks that differ from the base, if one was given. */
  readonly different: readonly Extent[];
}

export interface SurveyedBase {
  readonly disk: Disk;
  readonly data: readonly Extent[];
}

/** Reads a disk to learn which blocks an archive needs. With `hash`, also checks and gives its Merkle root. */
export async function survey(
  snapshot: Portable,
  hash: boolean,
  base: SurveyedBase | null,
  options: Options,
): Promise<Survey> {
  const { disk, expected, title } = snapshot;
  const data: Extent[] = [];
  const onData = (blocks: readonly Extent[]): void => appendAll(data, blocks);
  const { root, different } = await passOver(
    disk,
    { phase: "scanning", hash, onData, compareWith: base?.disk },
    options,
  );
  if (hash && expected) checkDigest(expected, root, title);
  const becameHoles = base
    ? subtract(clip(base.data, { offset: 0, length: disk.size }), blocksOf(disk.pieces, disk.size))
    : [];
  return { root, data, different: unite([...different, ...becameHoles]) };
}
