// A root disk kept as its parent's layers, and one qcow2 layer of what differs from them.
import { type BigIntStats, fstatSync, linkSync, statSync, unlinkSync } from "node:fs";
import { basename } from "node:path";
import type { Layer } from "../../../artifact/descriptor.js";
import { titleOf } from "../../../artifact/directory.js";
import { knownHash } from "../../../artifact/facts.js";
import { newId } from "../../../artifact/formats/0.7.js";
import { checkIntegrity } from "../../../artifact/integrity.js";
import { blocksOf, type Disk, restrict, sharedBy } from "../../../disk/disk.js";
import { type Extent, subtract, unite } from "../../../disk/extents.js";
import { flatten, type OpenLayer } from "../../../disk/layers.js";
import { planQcow2 } from "../../../disk/qcow2-writer.js";
import { hasCode, SnapshotIntegrityError } from "../../../errors.js";
import { type Batch, bytesOf } from "../../../pipeline/batch.js";
import { passOver } from "../../../pipeline/pass.js";
import type { OperationOptions } from "../../../progress.js";
import type { OpenSnapshot } from "../../../store/open.js";
import { fileOf, type Job, type KeptLayer, keptLayer } from "./job.js";
import type { FolderOutlet } from "./outlet.js";

/** A descriptor lists at most 256, and a restored sandbox needs one more for its writes. */
const MAX_LAYERS = 255;
const SECTOR = 512;

/** `own` are the files that `disk` is read from. Gives the reason instead where the disk has to be kept whole. */
export async function keepLayered(
  disk: Disk,
  own: readonly OpenLayer[],
  base: OpenSnapshot,
  { request, notes, outlet }: Job<FolderOutlet>,
): Promise<KeptLayer[] | string> {
  const title = titleOf(base);
  if (base.layers.length >= MAX_LAYERS) return `${title} has as many layers as msb can restore`;
  if (disk.size < (base.descriptor.diskSize as number)) return `the disk is smaller than that of ${title}`;
  if (disk.size % SECTOR !== 0) return `the disk's size is no multiple of ${SECTOR}`;

  // msb links a snapshot's first layer into the sandbox that it restores. What shows of that file needs no reading.
  const ownStats = own.map(statsOf);
  const below = base.layers.map((layer) => own[ownStats.findIndex(isSameFileAs(statsOf(layer)))] ?? layer);
  const inherited = base.descriptor.layers.map((layer) => inheritedLayer(base, layer));
  await checkUnshared(base, below, own, request);

  const changed = await differences(disk, await flatten(below, request.signal), request);
  const top = inherited.at(-1) as KeptLayer;
  const plan = planQcow2(disk, changed, { name: basename(fileOf(top)), format: top.format });
  if (!plan) return `it differs from ${title} in too many places for one layer`;

  let isCopied = false;
  for (const [index, layer] of inherited.entries()) {
    const file = below[index] as OpenLayer;
    if (hardLink(base.layers[index] as OpenLayer, outlet.pathFor(fileOf(layer)))) continue;
    await outlet.keepDisk(fileOf(layer), file, { hash: false }, request);
    isCopied = true;
  }
  if (isCopied) notes.push(`the layers of ${title} cannot be linked here, so they were cloned or copied`);
  if (request.recordIntegrity && inherited.some((layer) => !layer.integrity))
    notes.push(`${title} records no hash for a layer that is now shared, so this snapshot records none for it either`);

  const layer = { id: newId("layer"), format: "qcow2", diskSize: disk.size } as const;
  const supplyTables = ({ memory, runs }: Batch): void =>
    runs.forEach((run) => run.file ?? plan.tables.copy(bytesOf(memory, run), 0, run.fileOffset));
  const root = await outlet.keepDisk(fileOf(layer), plan.content, { hash: true, before: [supplyTables] }, request);
  return [...inherited, keptLayer(layer, root, plan.content.size, request)];
}

/** With the hash that the parent has for it, and no other: its bytes may not have been read. */
function inheritedLayer(base: OpenSnapshot, layer: Layer): KeptLayer {
  const { id, format, diskSize, integrity } = layer;
  const root = integrity ? null : (knownHash(base, layer)?.digest ?? null);
  return { id: id ?? newId("layer"), format, diskSize, integrity, root };
}

/** The source does not depend on these files, so their damage must not pass into its snapshot. */
async function checkUnshared(
  base: OpenSnapshot,
  below: readonly OpenLayer[],
  own: readonly OpenLayer[],
  options: OperationOptions,
): Promise<void> {
  for (const [index, layer] of below.entries()) {
    const known = knownHash(base, base.descriptor.layers[index] as Layer);
    if (!known || own.includes(layer)) continue;
    await checkIntegrity(layer, known, layer.file.path, options).catch((cause: unknown) => {
      if (!(cause instanceof SnapshotIntegrityError)) throw cause;
      throw new SnapshotIntegrityError(cause.problem, "Create the snapshot without --layered.", { cause });
    });
  }
}

async function differences(disk: Disk, lower: Disk, options: OperationOptions): Promise<Extent[]> {
  const unknown = restrict(disk, blocksOf(subtract(disk.pieces, sharedBy(disk, lower)), disk.size));
  const { different } = await passOver(unknown, { phase: "comparing", hash: false, compareWith: lower }, options);
  return unite([...different, ...subtract(lower.pieces, disk.pieces)]);
}

/** False where the file cannot have another name, or its own name has gone to another file since it was opened. */
function hardLink(layer: OpenLayer, path: string): boolean {
  try {
    linkSync(layer.file.path, path);
  } catch (error) {
    if (hasCode(error, "EXDEV", "EPERM", "EMLINK", "ENOTSUP", "ENOSYS", "ENOENT")) return false;
    throw error;
  }
  if (isSameFileAs(statsOf(layer))(statSync(path, { bigint: true }))) return true;
  unlinkSync(path);
  return false;
}

function statsOf({ file }: OpenLayer): BigIntStats {
  return fstatSync(file.fd, { bigint: true });
}

function isSameFileAs({ dev, ino }: BigIntStats): (other: BigIntStats) => boolean {
  return (other) => other.dev === dev && other.ino === ino;
}
