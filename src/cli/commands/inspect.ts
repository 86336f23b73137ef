import type { Command } from "commander";
import { checkSnapshot, inspectSnapshot, type SnapshotRecord } from "../../sdk/index.js";
import { pathOrStdin, windowOption } from "../arguments.js";
import { EXIT, exitWith } from "../exit.js";
import { localTime, recordJson } from "../record.js";
import { defineCommand, sessionFor } from "../session.js";
import { formatBytes } from "../../text.js";
import { table } from "../table.js";

interface Options {
  verify?: boolean;
  remote?: string;
  maxWindowLog?: number;
}

export function registerInspect(program: Command): void {
  defineCommand(program, {
    usage: "inspect <ref|archive>",
    summary: "Describe a snapshot, or the one in an archive",
    examples: [
      "inspect base",
      "inspect base.tar.zst --json",
      "inspect sha256:7224454604fb --verify",
      "inspect base --remote /mnt/backup/snapshots",
    ],
  })
    .option("--verify", "also check the disk against its recorded hash")
    .option("--remote <remote>", "look on this remote in place of the home")
    .addOption(windowOption())
    .action(inspect);
}

async function inspect(reference: string, options: Options): Promise<void> {
  const session = sessionFor(options);
  const { maxWindowLog, remote } = options;
  const [subject, settings] = [pathOrStdin(reference), { ...session, maxWindowLog, remote }];
  const report = options.verify ? await checkSnapshot(subject, settings) : undefined;
  const record = report?.snapshot ?? (await inspectSnapshot(subject, settings));
  const rows = [
    ...(record.digest ? rowsOf(record) : [["Path:", record.reference]]),
    ...(record.archiveDigest ? [["Archive Digest:", record.archiveDigest]] : []),
    ...(record.notes ?? []).map((text) => ["Archive:", text]),
    ...(report ? [["Verification:", report.status === "verified" ? "verified" : "no hash was recorded"]] : []),
  ];
  session.print(
    { ...recordJson(record), archive_digest: record.archiveDigest, verification: report?.status },
    table(rows),
  );
  if (!record.damage) return;
  session.note(`error: ${record.damage}`);
  exitWith(record.condition === "damaged" ? EXIT.damaged : EXIT.failed);
}

function rowsOf(record: SnapshotRecord): string[][] {
  return [
    ["Name:", record.name ?? "-"],
    ["Digest:", record.digest],
    ["Path:", record.reference],
    ["Image:", record.imageRef],
    ["Image Manifest:", record.imageManifestDigest],
    ["Scope:", record.scope],
    ["Parent:", record.parent ?? "-"],
    ["Created:", localTime(record.createdAt)],
    ["Format:", `${record.format} ${record.fstype}, msb ${record.generation} layout`],
    ["Size:", formatBytes(record.sizeBytes)],
    ["Allocated:", formatBytes(record.allocatedBytes)],
    ["Integrity:", record.integrity ? `${record.integrity.algorithm} ${record.integrity.digest}` : "not recorded"],
    ...(record.group ? [["Group:", record.group + (record.head ? " (its head)" : "")]] : []),
    ["Pinned:", record.pinned ? "yes" : "no"],
    ["Source Sandbox:", record.sourceSandbox ?? "-"],
    ...record.labels.map(([key, value], index) => [index === 0 ? "Labels:" : "", `${key}=${value}`]),
  ];
}
