import { checkConvertible, type Conversion, isFlat, reparent, to06, to07 } from "../artifact/convert.js";
import { filesOf, type Integrity, type LargeFile, MERKLE, merkleIntegrity } from "../artifact/descriptor.js";
import { ownNameOf, titleOf } from "../artifact/directory.js";
import { knownHash } from "../artifact/facts.js";
import { checkDigest, checkIntegrity } from "../artifact/integrity.js";
import { parseDescriptor } from "../artifact/parse.js";
import type { Disk } from "../disk/disk.js";
import { appendAll, type Extent } from "../disk/extents.js";
import type { SourceFile } from "../disk/source-file.js";
import { passOver } from "../pipeline/pass.js";
import type { OperationOptions } from "../progress.js";
import { flatDisk, type OpenSnapshot } from "./open.js";
import type { MsbGeneration } from "./types.js";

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

interface Options extends OperationOptions {
  /** False passes over every hash. */
  readonly verify?: boolean;
  /** By default its own, and 0.6 for a legacy snapshot. */
  readonly msb?: MsbGeneration;
}

/** `parent` is the digest that its parent goes out with, if that does. The stored files are not changed. */
export async function outgoing(
  opened: OpenSnapshot,
  parent: string | null,
  options: Options,
): Promise<OutgoingSnapshot> {
  const { descriptor: source, facts } = opened;
  const generation = options.msb ?? (source.generation === "0.7" ? "0.7" : "0.6");
  if (generation === "0.6") checkConvertible(source, titleOf(opened));
  const flattens = generation === "0.6" && !isFlat(source);
  const verify = options.verify !== false;
  const title = `Snapshot ${titleOf(opened)}`;

  let contents: Array<{ disk: Disk; expected: Integrity | null }> = [];
  for (const [index, file] of filesOf(source).entries()) {
    const disk = (opened.layers[index] ?? opened.volumeFiles[index - opened.layers.length]) as SourceFile;
    const hash = verify ? knownHash(opened, file) : null;
    // Only the Merkle root of a file that goes out as it is can be checked while it is written.
    const checkNow = hash && (flattens || hash.algorithm !== MERKLE);
    if (checkNow) await checkIntegrity(disk, hash, disk.file.path, options);
    contents.push({ disk, expected: checkNow ? null : hash });
  }
  let flatRoot: string | null = null;
  if (flattens) {
    const disk = await flatDisk(opened, options.signal);
    if (verify && source.layers.every((layer) => layer.integrity))
      flatRoot = (await passOver(disk, { phase: "flattening", hash: true }, options)).root;
    contents = [{ disk, expected: flatRoot === null ? null : merkleIntegrity(flatRoot, disk.size) }];
  }

  // From its text, since a layer may be stored under another name than the descriptor gives it.
  const asRecorded = { ...parseDescriptor(Buffer.from(source.text), opened.path), labels: source.labels };
  let converted: Conversion = { descriptor: asRecorded, origin: facts.origin, notes: [] };
  // One that came from 0.6 gets its old digest back.
  const oldParent = facts.origin?.parent?.startsWith("sha256:") ? facts.origin.parent : null;
  if (source.generation !== generation)
    converted = generation === "0.7" ? to07(source) : to06(source, parent ?? oldParent, flatRoot);
  else if (generation === "0.6" && parent !== null && parent !== source.parent)
    converted = { ...converted, ...reparent(source, parent) };
  const files = filesOf(converted.descriptor).map((file, index) => ({
    ...file,
    ...(contents[index] as (typeof contents)[number]),
    title: contents.length > 1 ? `${title}'s ${file.file}` : title,
  }));
  return { ...converted, name: ownNameOf(opened), files };
}

export interface BlockScan {
  readonly root: string | null;
  /** The blocks that are not all zeros. */
  readonly data: readonly Extent[];
}

/** Reads a disk to learn which blocks an archive needs. With `hash`, also checks and gives its Merkle root. */
export async function scanBlocks(
  { disk, expected, title }: OutgoingFile,
  hash: boolean,
  options: Options,
): Promise<BlockScan> {
  const data: Extent[] = [];
  const onData = (blocks: readonly Extent[]): void => appendAll(data, blocks);
  const { root } = await passOver(disk, { phase: "scanning", hash, onData }, options);
  if (hash && expected) checkDigest(expected, root, title);
  return { root, data };
}
