import { type Command, Option } from "commander";
import { InvalidArgumentError, type Labels, Snapshot } from "../../sdk/index.js";
import { labelOption } from "../arguments.js";
import { printInstalled } from "../record.js";
import { defineCommand, sessionFor } from "../session.js";

interface Options {
  from?: string;
  fromDisk?: string;
  image?: string;
  destDir?: string;
  label?: Labels;
  parent?: string;
  integrity?: boolean;
  exact?: boolean;
  resumable?: boolean;
  force?: boolean;
  quiet?: boolean;
}

export function registerCreate(program: Command): void {
  defineCommand(program, {
    usage: "create <name>",
    summary: "Capture the disk of a stopped sandbox",
    examples: [
      "create base --from builder --label stage=deps",
      "create app --from worker --parent base",
      "create imported --from-disk disk.ext4 --image alpine:3.20",
    ],
  })
    .addOption(
      new Option("--from <sandbox>", "the sandbox, which must be stopped or crashed").conflicts(["fromDisk", "image"]),
    )
    .option("--from-disk <file>", "a raw or qcow2 disk image, in place of a sandbox")
    .option("--image <ref>", "the image under that disk: a cached REF, or REF@sha256:…")
    .option("--dest-dir <dir>", "create it as DIR/NAME, outside the home")
    .addOption(labelOption("add a label"))
    .option("--parent <ref>", "record this snapshot as its parent")
    .option("--integrity", "record the disk's hash (the default)")
    .option("--no-integrity", "record no hash in the descriptor, so that only this machine can check it")
    .option("--exact", "copy byte for byte, the remains of deleted files included")
    .addOption(new Option("--resumable").hideHelp())
    .option("-f, --force", "replace a snapshot of that name")
    .option("-q, --quiet", "print nothing")
    .action(create);
}

async function create(name: string, options: Options): Promise<void> {
  const session = sessionFor(options);
  const builder = Snapshot.builder(name);
  if (options.from !== undefined) builder.fromSandbox(options.from);
  else if (options.fromDisk !== undefined && options.image !== undefined)
    builder.fromDisk(options.fromDisk, options.image);
  else
    throw new InvalidArgumentError(
      "There is nothing to capture",
      "Give --from SANDBOX, or --from-disk FILE with --image REF.",
    );

  for (const [key, value] of options.label ?? []) builder.label(key, value);
  if (options.destDir !== undefined) builder.destDir(options.destDir);
  if (options.parent !== undefined) builder.parent(options.parent);
  if (options.integrity !== false) builder.recordIntegrity();
  if (options.exact) builder.exact();
  if (options.resumable) builder.resumable();
  if (options.force) builder.force();
  printInstalled(session, (await builder.create(session)).toJSON(), options.quiet);
}
