import { type Command, Option } from "commander";
import { inspectFolder, type Labels, listRemote, Snapshot, type SnapshotRecord } from "../../sdk/index.js";
import { labelFilter, labelOption } from "../arguments.js";
import { localTime, recordJson, statusText } from "../record.js";
import { defineCommand, sessionFor } from "../session.js";
import { formatBytes, shortDigest } from "../../text.js";
import { table } from "../table.js";

interface Options {
  label?: Labels;
  dir?: string;
  remote?: string;
  quiet?: boolean;
}

/** A column in which no snapshot has anything to say is left out. */
const COLUMNS: Record<string, (record: SnapshotRecord) => string | false> = {
  NAME: ({ name, digest }) => name ?? shortDigest(digest),
  IMAGE: ({ imageRef }) => imageRef,
  ALLOCATED: ({ allocatedBytes }) => allocatedBytes !== null && formatBytes(allocatedBytes),
  CREATED: ({ digest, createdAt }) => digest && localTime(createdAt).slice(0, -":00".length),
  DIGEST: ({ digest }) => digest && shortDigest(digest).slice("sha256:".length),
  STATUS: statusText,
  LABELS: ({ labels }) => labels.map(([key, value]) => `${key}=${value}`).join(" "),
};
const EXPENDABLE = ["IMAGE", "DIGEST"];

export function registerList(program: Command): void {
  defineCommand(program, {
    usage: "list",
    summary: "List snapshots, newest first",
    examples: [
      "list",
      "list --label stage=deps --json",
      "list --dir /mnt/snapshots",
      "list --remote s3://my-bucket/snapshots",
    ],
  })
    .alias("ls")
    .addOption(labelOption("only those with this label"))
    .option("--dir <dir>", "list this folder in place of the home")
    .addOption(new Option("--remote <remote>", "list this remote in place of the home").conflicts("dir"))
    .option("-q, --quiet", "print only digests")
    .action(list);
}

async function list(options: Options): Promise<void> {
  const session = sessionFor(options);
  const filter = { labels: labelFilter(options.label) };
  let records: SnapshotRecord[];
  if (options.remote !== undefined) records = await listRemote(options.remote, { ...filter, signal: session.signal });
  else if (options.dir !== undefined) records = await inspectFolder(options.dir, filter);
  else records = (await Snapshot.list(filter)).map((handle) => handle.toJSON());
  if (session.json) return session.print(records.map(recordJson), []);
  // A snapshot whose descriptor is damaged has no digest, and its path can be passed back just as well.
  if (options.quiet)
    return session.print(
      null,
      records.map((record) => record.digest || record.reference),
    );
  if (records.length === 0 && options.remote !== undefined)
    return session.note("No snapshots. Send one with `msbsnap push`.");
  if (records.length === 0)
    return session.note("No snapshots. Make one with `msbsnap create`, or load one with `msbsnap load`.");
  const columns = Object.entries(COLUMNS).filter(([, cell]) => records.some(cell));
  const headings = columns.map(([heading]) => heading);
  const rows = records.map((record) => columns.map(([, cell]) => cell(record) || "-"));
  session.print(
    null,
    table(
      [headings, ...rows],
      EXPENDABLE.map((heading) => headings.indexOf(heading)),
    ),
  );
  const space = formatBytes(
    records.reduce((sum, record) => sum + (record.countedBytes ?? record.allocatedBytes ?? 0), 0),
  );
  const isKnown = records.every(({ allocatedBytes }) => allocatedBytes !== null);
  const total = isKnown ? `, ${space}${options.remote ? " once pulled" : ""}` : "";
  session.note(`${records.length} snapshot${records.length === 1 ? "" : "s"}${total}`);
}
