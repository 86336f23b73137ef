// Writes gathered snapshots as the members of an archive.
import { DELTA_VERSION, type DeltaHeader } from "../../../archive/delta.js";
import { DELTA_HEADER_PATH, deltaPath, descriptorPath, imageMember, payloadPath } from "../../../archive/layout.js";
import type { Sink } from "../../../archive/output.js";
import { ArchiveWriter, type WriterOptions, type Written } from "../../../archive/writer.js";
import { checkDigest } from "../../../artifact/integrity.js";
import { blocksOf } from "../../../disk/disk.js";
import { type Extent, totalLength } from "../../../disk/extents.js";
import type { BatchPlan } from "../../../pipeline/batch.js";
import { onlyFile, type OutgoingSnapshot, scanBlocks } from "../../../store/outgoing.js";
import type { ArchivePlan } from "./gather.js";

/** A disk whose holes were trusted turned out to store zeros too. */
export class StoredZeros extends Error {}

/** With `trustHoles`, a disk's holes are taken for its sparse map, and no scan comes first. */
export async function pack(
  plan: ArchivePlan,
  sink: Sink,
  trustHoles: boolean,
  options: WriterOptions,
): Promise<Written> {
  const writer = new ArchiveWriter(sink, options);
  try {
    if (plan.base) await packDeltas(writer, plan.snapshots, plan.base, options);
    else for (const snapshot of plan.snapshots) await packWhole(writer, snapshot, trustHoles, options);

    for (const [file, content] of plan.imageFiles) {
      const { path, kind } = imageMember(file);
      if (Buffer.isBuffer(content)) {
        await writer.addSmall(path, kind, null, content);
      } else {
        const map = [{ offset: 0, length: content.size }];
        const { sha } = await writer.addLarge({
          path,
          kind,
          owner: null,
          disk: content,
          map,
          integrity: null,
          hash: false,
          phase: "saving image",
        });
        await content.accept(sha as string);
      }
    }
    plan.sources.checkUnchanged();
    return await writer.finish(plan);
  } finally {
    await writer.stop();
  }
}

async function packWhole(
  writer: ArchiveWriter,
  snapshot: OutgoingSnapshot,
  trustHoles: boolean,
  options: WriterOptions,
): Promise<void> {
  const { descriptor } = snapshot;
  const file = onlyFile(snapshot);
  const { disk, integrity, expected, title } = file;
  // The pieces of one raw file are whole blocks already.
  const storedBlocks = "file" in disk ? disk.pieces : blocksOf(disk.pieces, disk.size);
  const map = trustHoles ? storedBlocks : (await scanBlocks(file, false, null, options)).data;
  const refuseZeros = (data: readonly Extent[], batch: BatchPlan): void => {
    if (totalLength(data) < totalLength(batch.runs)) throw new StoredZeros();
  };
  await packDescriptor(writer, snapshot);
  const { root } = await writer.addLarge({
    path: payloadPath(descriptor, file),
    kind: "file-payload",
    owner: descriptor.digest,
    integrity,
    disk,
    map,
    phase: "saving",
    hash: expected !== null,
    onData: trustHoles ? refuseZeros : undefined,
  });
  if (expected) checkDigest(expected, root, title);
}

async function packDeltas(
  writer: ArchiveWriter,
  snapshots: readonly OutgoingSnapshot[],
  base: OutgoingSnapshot,
  options: WriterOptions,
): Promise<void> {
  // A delta against a damaged base would not fit the receiver's sound one.
  const old = onlyFile(base);
  const { data } = await scanBlocks(old, old.expected !== null, null, options);
  const scanned = [];
  for (const snapshot of snapshots)
    scanned.push({ snapshot, ...(await scanBlocks(onlyFile(snapshot), true, { disk: old.disk, data }, options)) });

  const roots = Object.fromEntries(scanned.map(({ snapshot, root }) => [snapshot.descriptor.digest, root as string]));
  await writer.addSmall(DELTA_HEADER_PATH, "delta-header", null, deltaHeader(base, roots));
  for (const { snapshot, different: map } of scanned) {
    const [{ descriptor }, { integrity, disk }] = [snapshot, onlyFile(snapshot)];
    await packDescriptor(writer, snapshot);
    await writer.addLarge({
      path: deltaPath(descriptor),
      kind: "file-delta",
      owner: descriptor.digest,
      integrity,
      disk,
      map,
      phase: "saving",
      hash: false,
    });
  }
}

export function deltaHeader(base: OutgoingSnapshot, roots: DeltaHeader["roots"]): Buffer {
  const header: DeltaHeader = {
    version: DELTA_VERSION,
    base: base.descriptor.digest,
    base_origin: base.origin?.digest,
    roots,
  };
  return Buffer.from(JSON.stringify(header));
}

/** The canonical bytes, however the file on disk is formatted. */
function packDescriptor(writer: ArchiveWriter, { descriptor }: OutgoingSnapshot): Promise<void> {
  return writer.addSmall(
    descriptorPath(descriptor),
    "snapshot-descriptor",
    descriptor.digest,
    Buffer.from(descriptor.text),
  );
}
