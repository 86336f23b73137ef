// Writes gathered snapshots as the blocks that differ from a base.
import { DELTA_VERSION, type DeltaHeader } from "../../../archive/delta.js";
import { DELTA_HEADER_PATH, deltaPath } from "../../../archive/layout.js";
import type { ArchiveWriter, WriterOptions } from "../../../archive/writer.js";
import { onlyFile, type OutgoingSnapshot, scanBlocks } from "../../../store/outgoing.js";
import { smallMembersOf } from "./members.js";

export async function packDeltas(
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
    for (const { path, kind, owner, content } of smallMembersOf(snapshot))
      await writer.addSmall(path, kind, owner, content);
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
