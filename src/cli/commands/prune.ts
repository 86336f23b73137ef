import bytes from "bytes";
import { type Command, InvalidArgumentError as BadValue } from "commander";
import ms from "ms";
import { type Labels, type PruneDecision, PruneIncompleteError, pruneSnapshots } from "../../sdk/index.js";
import { labelFilter, labelOption, wholeNumber } from "../arguments.js";
import { reportError } from "../exit.js";
import { recordJson } from "../record.js";
import { defineCommand, onNote, type Session, sessionFor } from "../session.js";
import { formatBytes, shortDigest } from "../../text.js";
import { table } from "../table.js";

interface Options {
  keepLast?: number;
  keepWithin?: number;
  maxSize?: number;
  superseded?: boolean;
  label?: Labels;
  dryRun?: boolean;
  force?: boolean;
  remote?: string;
}

export function registerPrune(program: Command): void {
  defineCommand(program, {
    usage: "prune",
    summary: "Remove the snapshots that no rule keeps",
    examples: [
      "prune --keep-last 5 --dry-run",
      "prune --keep-within 14d --label stage=ci",
      "prune --max-size 50GiB --keep-last 1",
      "prune --keep-last 10 --remote s3://my-bucket/snapshots",
    ],
  })
    .option("--keep-last <N>", "keep the N newest", wholeNumber)
    .option("--keep-within <duration>", "keep those made or loaded within this time, such as 36h or 14d", duration)
    .option("--max-size <size>", "keep the newest that fit in this much space, such as 50GiB", size)
    .option("--superseded", "with no other rule, remove only what later builds of a profile replaced")
    .addOption(labelOption("apply the rules only to snapshots with this label"))
    .option("--remote <remote>", "prune this remote in place of the home; with no rule, only free its unused space")
    .option("--dry-run", "show the plan and remove nothing")
    .option("-f, --force", "go ahead even if no snapshot would be left")
    .action(prune);
}

async function prune(options: Options): Promise<void> {
  const session = sessionFor(options);
  const { keepLast, keepWithin: keepWithinMs, maxSize: maxBytes, superseded, dryRun, force, remote } = options;
  const policy = { keepLast, keepWithinMs, maxBytes, superseded, labels: labelFilter(options.label) };
  const gone: PruneDecision[] = [];
  try {
    const onRemoved = (decision: PruneDecision): unknown => gone.push(decision);
    report(
      session,
      await pruneSnapshots({ ...policy, remote, dryRun, force, onRemoved, onNote, signal: session.signal }),
      dryRun,
    );
  } catch (error) {
    // Whatever stopped it, the user hears what went.
    if (error instanceof PruneIncompleteError) report(session, error.decisions);
    else if (gone.length > 0) report(session, gone);
    else throw error;
    if (!session.signal.aborted) reportError(error);
  }
}

function report(session: Session, plan: readonly PruneDecision[], dryRun = false): void {
  const nameOf = ({ snapshot }: PruneDecision): string => snapshot.name ?? shortDigest(snapshot.digest);
  const rows = plan.map((each) => [each.action, nameOf(each), formatBytes(each.snapshot.allocatedBytes), each.reason]);
  const json = plan.map(({ snapshot, action, reason, freedBytes }) => ({
    action,
    reason,
    freed_bytes: freedBytes,
    ...recordJson(snapshot),
  }));
  session.print(json, plan.length > 0 ? table([["ACTION", "NAME", "ALLOCATED", "REASON"], ...rows]) : []);

  for (const each of plan) if (each.warning) session.note(`warning: kept ${nameOf(each)}: ${each.reason}`);
  const removed = plan.filter(({ action }) => action === "remove");
  const space = formatBytes(removed.reduce((sum, { freedBytes }) => sum + freedBytes, 0));
  session.note(`${dryRun ? "Would remove" : "Removed"} ${removed.length} of ${plan.length} (${space}).`);
}

function duration(text: string): number {
  // The library reads a bare number as milliseconds, which would remove everything.
  const milliseconds = /^\d.*[a-z]$/.test(text) ? ms(text as ms.StringValue) : undefined;
  if (milliseconds === undefined)
    throw new BadValue("Give a number and one of s, m (minutes), h, d, w and y, such as 14d.");
  return milliseconds;
}

function size(text: string): number {
  // The library reads a bare number, or a unit that it does not know, as bytes.
  const [, number, prefix = ""] = /^(\d+(?:\.\d+)?) ?(?:([kmgt])(?:i?b)?|b)$/i.exec(text) ?? [];
  if (number === undefined) throw new BadValue("Give a size with its unit, such as 500MiB or 50GiB.");
  return bytes.parse(`${number}${prefix}b`) as number;
}
