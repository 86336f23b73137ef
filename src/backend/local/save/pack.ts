// Writes gathered snapshots as the members of an archive.
import { DELTA_VERSION, type DeltaHeader } from "../../../archive/delta.js";
import { DELTA_HEADER_PATH, deltaPath, descriptorPath, imageMember, payloadPath } from "../../../archive/layout.js";
import type { Sink } from "../../../archive/output.js";
import { ArchiveWriter, type WriterOptions, type Written } from "../../../archive/writer.js";
import { checkDigest } from "../../../artifact/integrity.js";
import type { Layer } from "../../../artifact/descriptor.js";
import type { BatchPlan } from "../../../pipeline/batch.js";
import { blocksOf } from "../../../disk/disk.js";
import { type Extent, totalLength } from "../../../disk/extents.js";
import type { Cargo } from "./gather.js";
import { type Portable, survey } from "../../../store/outgoing.js";

/** A disk whose holes were trusted turned out to store zeros too. */
export class StoredZeros extends Error {}

/** With `trustHoles`, a disk's holes are taken for its sparse map, and no scan comes first. */
export async function pack(cargo: Cargo, sink: Sink, trustHoles: boolean, options: WriterOptions): Promise<Written> {
  const writer = new ArchiveWriter(sink, options);
  try {
    if (cargo.base) await packDeltas(writer, cargo.snapshots, cargo.base, options);
    else for (const snapshot of cargo.snapshots) await packWhole(writer, snapshot, trustHoles, options);

    for (const [file, content] of cargo.imageFiles) {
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
    cargo.sources.checkUnchanged();
    return await writer.finish(cargo);
  } finally {
    await writer.stop();
  }
}

async function packWhole(
  writer: ArchiveWriter,
  snapshot: Portable,
  trustHoles: boolean,
  options: WriterOptions,
): Promise<void> {
  const { descriptor, disk, expected, title } = snapshot;
  const layer = descriptor.layers[0] as Layer;
  // The pieces of one raw file are whole blocks already.
  const storedBlocks = "file" in disk ? disk.pieces : blocksOf(disk.pieces, disk.size);
  const map = trustHoles ? storedBlocks : (await survey(snapshot, false, null, options)).data;
  const refuseZeros = (data: readonly Extent[], batch: BatchPlan): void => {
    if (totalLength(data) < totalLength(batch.runs)) throw new StoredZeros();
  };
  await packDescriptor(writer, snapshot);
  const { root } = await writer.addLarge({
    path: payloadPath(descriptor, layer),
    kind: "file-payload",
    owner: descriptor.digest,
    integrity: layer.integrity,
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
  snapshots: readonly Portable[],
  base: Portable,
  options: WriterOptions,
): Promise<void> {
  // A delta against a damaged base would not fit the receiver's sound one.
  const { data } = await survey(base, base.expected !== null, null, options);
  const surveyed = [];
  for (const snapshot of snapshots)
    surveyed.push({ snapshot, ...(await survey(snapshot, true, { disk: base.disk, data }, options)) });

  const roots = Object.fromEntries(surveyed.map(({ snapshot, root }) => [snapshot.descriptor.digest, root as string]));
  await writer.addSmall(DELTA_HEADER_PATH, "delta-header", null, deltaHeader(base, roots));
  for (const { snapshot, different: map } of surveyed) {
    const { descriptor, disk } = snapshot;
    const integrity = descriptor.layers[0]?.integrity ?? null;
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

export function deltaHeader(base: Portable, roots: DeltaHeader["roots"]): Buffer {
  const header: DeltaHeader = {
    version: DELTA_VERSION,
    base: base.descriptor.digest,
    base_origin: base.origin?.digest,
    roots,
  };
  return Buffer.from(JSON.stringify(header));
}

/** The canonical bytes, however the file on disk is formatted. */
function packDescriptor(writer: ArchiveWriter, { descriptor }: Portable): Promise<void> {
  return writer.addSmall(
    descriptorPath(descriptor),
    "snapshot-descriptor",
    descriptor.digest,
    Buffer.from(descriptor.text),
  );
}
