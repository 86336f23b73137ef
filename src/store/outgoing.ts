import { checkConvertible, type Conversion, convert, isFlat, reparent } from "../artifact/convert.js";
import { type Integrity, type LargeFile, type Layer, MERKLE } from "../artifact/descriptor.js";
import { titleOf } from "../artifact/directory.js";
import { knownHash } from "../artifact/facts.js";
import { checkDigest, shaAlgorithmOf } from "../artifact/integrity.js";
import { blocksOf, type Disk } from "../disk/disk.js";
import { appendAll, clip, type Extent, subtract, unite } from "../disk/extents.js";
import { passOver } from "../pipeline/pass.js";
import type { OperationOptions } from "../progress.js";
import { checkLayers, flatDisk, type OpenSnapshot } from "./open.js";

/** A large file, to be read as a disk whatever its format. */
export interface OutgoingFile extends LargeFile {
  readonly disk: Disk;
  /** The recorded or kept Merkle root that it must have, unless that is not to be checked. Any other hash has passed. */
  readonly expected: Integrity | null;
  /** How errors name it. */
  readonly title: string;
}

/** A snapshot on its way to an archive or a remote, in the generation asked for. `smallFilesOf` gives the rest of its files. */
export interface OutgoingSnapshot extends Conversion {
  readonly name: string | null;
  readonly files: readonly OutgoingFile[];
}

type Options = OperationOptions & { readonly verify?: boolean };

/** `parent` is its parent's digest in the same archive, if that is there. */
export async function outgoing(
  opened: OpenSnapshot,
  parent: string | null,
  options: Options,
): Promise<OutgoingSnapshot> {
  const source = opened.descriptor;
  const title = `Snapshot ${titleOf(opened)}`;
  checkConvertible(source, titleOf(opened));
  // Only a flat disk's Merkle root can be checked while it is written.
  const checkFirst = !isFlat(source) || shaAlgorithmOf(source.layers[0]?.integrity);
  if (checkFirst && options.verify !== false) await checkLayers(opened, options);

  const disk = await flatDisk(opened, options.signal);
  const needsRoot = !isFlat(source) && options.verify !== false && source.layers.every((layer) => layer.integrity);
  const flatRoot = needsRoot ? (await passOver(disk, { phase: "flattening", hash: true }, options)).root : null;
  let converted: Conversion = { descriptor: source, origin: opened.facts.origin, notes: [] };
  if (source.generation !== "0.6") converted = convert(source, parent, flatRoot);
  else if (parent !== null && parent !== source.parent) converted = { ...converted, ...reparent(source, parent) };
  const { descriptor, origin, notes } = converted;
  const integrity = isFlat(source) ? knownHash(opened, source.layers[0] as Layer) : descriptor.layers[0]?.integrity;
  const expected = integrity?.algorithm === MERKLE && options.verify !== false ? integrity : null;
  const files = [{ ...(descriptor.layers[0] as Layer), disk, expected, title }];
  return { name: ownName(opened), descriptor, origin, notes, files };
}

/** Without its group. */
function ownName({ name, descriptor }: OpenSnapshot): string | null {
  const member = descriptor.generation === "0.7" ? (name?.slice(name.indexOf(":") + 1) ?? null) : name;
  return member === descriptor.id ? null : member;
}

export interface BlockScan {
  readonly root: string | null;
  /** The blocks that are not all zeros. */
  readonly data: readonly Extent[];
  /** The blocks that differ from the base, if one was given. */
  readonly different: readonly Extent[];
}

export interface ScannedBase {
  readonly disk: Disk;
  readonly data: readonly Extent[];
}

/** For what knows of one disk only. */
export function onlyFile({ files }: OutgoingSnapshot): OutgoingFile {
  return files[0] as OutgoingFile;
}

/** Reads a disk to learn which blocks an archive needs. With `hash`, also checks and gives its Merkle root. */
export async function scanBlocks(
  { disk, expected, title }: OutgoingFile,
  hash: boolean,
  base: ScannedBase | null,
  options: Options,
): Promise<BlockScan> {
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
