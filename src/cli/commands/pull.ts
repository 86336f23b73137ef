import { type Command, Option } from "commander";
import {
  InvalidArgumentError,
  pull,
  pullAll,
  type PullOptions,
  pullSnapshots,
  type SnapshotHandle,
} from "../../sdk/index.js";
import { printOutcomes } from "../outcomes.js";
import { printInstalled, recordJson } from "../record.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerPull(program: Command): void {
  defineCommand(program, {
    usage: "pull <remote> [name-or-digest...]",
    summary: "Fetch, check and install snapshots, with their images",
    examples: [
      "pull /mnt/backup/snapshots base",
      "pull s3://my-bucket/snapshots app-latest --name app",
      "pull /media/usb/snapshots --all",
    ],
  })
    .option("--all", "take every snapshot on the remote")
    .option("--name <name>", "store it under this name in place of the remote's")
    .option("--group <group>", "add it to this group of msb 0.7, in place of one of its own name")
    .option("--set-head", "make it the group's head, even if it does not descend from the present one")
    .addOption(new Option("--msb <version>", "write this msb's format, in place of the home's").choices(["0.6", "0.7"]))
    .option("--expect <digest>", "refuse it unless this is the archive digest that push gave, or its own digest")
    .option("--allow-unrecorded", "also install what the expected digest does not cover")
    .option("-f, --force", "replace a different snapshot of that name")
    .option("--no-image", "leave the base image out")
    .option("-q, --quiet", "print nothing")
    .action(run);
}

async function run(
  remote: string,
  references: string[],
  options: PullOptions & { all?: boolean; quiet?: boolean },
): Promise<void> {
  const { all = false, ...given } = options;
  if (all === references.length > 0)
    throw new InvalidArgumentError("It is not clear what to pull", "Name snapshots, or give --all.");
  const session = sessionFor(options);
  const settings = { ...given, ...session };
  const show = (handle: SnapshotHandle): void => printInstalled(session, handle.toJSON(), options.quiet);
  if (references.length === 1) return show(await pull(remote, references[0] as string, settings));
  const outcomes = await (all ? pullAll(remote, settings) : pullSnapshots(remote, references, settings));
  if (outcomes.length === 0 && !options.quiet) session.note("The remote has no snapshots.");
  printOutcomes(session, outcomes, show, (handle) => recordJson(handle.toJSON()));
}
