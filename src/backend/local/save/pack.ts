// Writes gathered snapshots as the members of an archive.
import { imageMember } from "../../../archive/layout.js";
import type { Sink } from "../../../archive/output.js";
import { MAX_SPARSE_RUNS } from "../../../archive/tar/format.js";
import { ArchiveWriter, type WriterOptions, type Written } from "../../../archive/writer.js";
import { checkDigest } from "../../../artifact/integrity.js";
import { blocksOf } from "../../../disk/disk.js";
import { type Extent, totalLength } from "../../../disk/extents.js";
import type { BatchPlan } from "../../../pipeline/batch.js";
import { scanBlocks } from "../../../store/outgoing.js";
import type { ArchivePlan } from "./gather.js";
import { type ArchiveMember, type FileMember, membersOf } from "./members.js";

/** A disk whose holes were trusted turned out to store zeros too. */
export class StoredZeros extends Error {}

export interface PackOptions extends WriterOptions {
  /** A disk's holes are taken for its sparse map, and no scan comes first. */
  readonly trustHoles: boolean;
  /** How many runs all sparse maps together may have. */
  readonly runsAllowed: number;
}

export async function pack(plan: ArchivePlan, sink: Sink, options: PackOptions): Promise<Written> {
  const writer = new ArchiveWriter(sink, options);
  try {
    await packSnapshots(writer, plan, options);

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

async function packSnapshots(writer: ArchiveWriter, plan: ArchivePlan, options: PackOptions): Promise<void> {
  const members = membersOf(plan);
  const weightOf = (member: ArchiveMember): number => ("file" in member ? member.file.disk.pieces.length + 1 : 0);
  const weight = members.reduce((sum, member) => sum + weightOf(member), 0);
  for (const member of members) {
    const { path, kind, owner } = member;
    const mostRuns = Math.min(MAX_SPARSE_RUNS, Math.ceil((options.runsAllowed * weightOf(member)) / weight));
    if ("content" in member) await writer.addSmall(path, kind, owner, member.content);
    else if (!member.isOmitted) await packFile(writer, member, mostRuns, options);
    else writer.omit({ path, kind, owner, size: member.file.disk.size, integrity: member.file.integrity });
  }
}

async function packFile(
  writer: ArchiveWriter,
  { path, kind, owner, file, map: changed }: FileMember,
  mostRuns: number,
  options: PackOptions,
): Promise<void> {
  const { disk, integrity, expected, title } = file;
  const listed = { path, kind, owner, integrity, disk, mostRuns, phase: "saving" };
  if (changed) return void (await writer.addLarge({ ...listed, map: changed, hash: false }));
  const isDense = kind === "owned-directory-payload";
  // A qcow2 file nearly always stores zeros.
  const trustHoles = options.trustHoles && !isDense && !path.endsWith(".qcow2");
  // The pieces of one raw file are whole blocks already.
  let map: readonly Extent[] = "file" in disk ? disk.pieces : blocksOf(disk.pieces, disk.size);
  if (!isDense && !trustHoles) map = (await scanBlocks(file, false, options)).data;
  const refuseZeros = (data: readonly Extent[], batch: BatchPlan): void => {
    if (totalLength(data) < totalLength(batch.runs)) throw new StoredZeros();
  };
  const { root } = await writer.addLarge({
    ...listed,
    map: isDense && disk.size > 0 ? [{ offset: 0, length: disk.size }] : map,
    hash: expected !== null,
    onData: trustHoles ? refuseZeros : undefined,
  });
  if (expected) checkDigest(expected, root, title);
}
