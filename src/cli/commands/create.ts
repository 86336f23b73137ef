import { type Command, Option } from "commander";
import {
  type CreateArchiveOpts,
  type GuestFlush,
  InvalidArgumentError,
  type Labels,
  Snapshot,
  type SnapshotBuilder,
} from "../../sdk/index.js";
import { archiveOutput } from "../archive-output.js";
import { labelOption, wholeNumber } from "../arguments.js";
import { printInstalled } from "../record.js";
import { defineCommand, type Session, sessionFor } from "../session.js";

interface Options extends Pick<CreateArchiveOpts, "plainTar" | "level" | "withImage"> {
  from?: string;
  fromSandbox?: string;
  sandbox?: string;
  fromDisk?: string;
  image?: string;
  group?: string;
  msb?: "0.6" | "0.7";
  destDir?: string;
  output?: string;
  label?: Labels;
  parent?: string;
  layered?: boolean;
  integrity?: boolean;
  exact?: boolean;
  resumable?: boolean;
  full?: boolean;
  guestFlush?: GuestFlush;
  force?: boolean;
  quiet?: boolean;
}

export function registerCreate(program: Command): void {
  const notFromDisk = ["fromDisk", "image"];
  defineCommand(program, {
    usage: "create [name]",
    summary: "Capture the disk of a stopped sandbox",
    examples: [
      "create base --from builder --label stage=deps",
      "create app --from worker --layered",
      "create app --from worker -o app.tar.zst --with-image",
      "create imported --from-disk disk.ext4 --image alpine:3.20",
    ],
  })
    .addOption(
      new Option(
        "--from <sandbox>",
        "the sandbox, which must be stopped or crashed; also --from-sandbox or --sandbox",
      ).conflicts([...notFromDisk, "fromSandbox", "sandbox"]),
    )
    .addOption(new Option("--from-sandbox <sandbox>").conflicts([...notFromDisk, "sandbox"]).hideHelp())
    .addOption(new Option("--sandbox <sandbox>").conflicts(notFromDisk).hideHelp())
    .option("--from-disk <file>", "a raw or qcow2 disk image, in place of a sandbox")
    .option("--image <ref>", "the image under that disk: a cached REF, or REF@sha256:…")
    .option("--group <group>", "add it to this group of msb 0.7, in place of one named after it")
    .addOption(new Option("--msb <version>", "write this msb's format, in place of the home's").choices(["0.6", "0.7"]))
    .option("--dest-dir <dir>", "create it in this folder, outside the home")
    .addOption(labelOption("add a label"))
    .option("--parent <ref>", "record this snapshot as its parent")
    .option("--layered", "share the parent's layers and write only what differs; files deleted since stay in them")
    .option("-o, --output <archive>", "write an archive and install nothing; - is standard output")
    .option("--plain-tar", "with -o, do not compress; a name that ends in .tar implies it")
    .option("--level <N>", "with -o, a zstd level from 1 to 19", wholeNumber)
    .option("--with-image", "with -o, include the image, so that it boots offline")
    .option("--integrity", "record the disk's hash (the default)")
    .option("--no-integrity", "record no hash in the descriptor, so that only this machine can check it")
    .option("--exact", "copy byte for byte, the remains of deleted files included")
    .addOption(new Option("--resumable").hideHelp())
    .addOption(new Option("--full").hideHelp())
    .addOption(new Option("--guest-flush <policy>").hideHelp())
    .option("-f, --force", "replace a snapshot or an archive of that name")
    .option("-q, --quiet", "print nothing")
    .action(create);
}

async function create(name: string | undefined, options: Options): Promise<void> {
  const session = sessionFor(options);
  const builder = builderFor(name, options);
  if (options.output !== undefined) return createArchive(session, builder, options.output, options);
  if (options.plainTar || options.withImage || options.level !== undefined) {
    throw new InvalidArgumentError(
      "--plain-tar, --level and --with-image apply only to an archive",
      "Name one with -o, or leave them out.",
    );
  }
  printInstalled(session, (await builder.create(session)).toJSON(), options.quiet);
}

async function createArchive(session: Session, builder: SnapshotBuilder, out: string, options: Options): Promise<void> {
  const { plainTar, level, withImage, quiet } = options;
  const { output, report } = archiveOutput(session, out, quiet);
  const made = await builder.createArchive(output, { plainTar, level, withImage, ...session });
  report({ ...made, digest: made.descriptorDigest }, [made.descriptorDigest, out], { id: made.id });
}

function builderFor(name: string | undefined, options: Options): SnapshotBuilder {
  const builder = Snapshot.builder(name);
  const sandbox = options.from ?? options.fromSandbox ?? options.sandbox;
  if (sandbox !== undefined) builder.fromSandbox(sandbox);
  else if (options.fromDisk !== undefined && options.image !== undefined)
    builder.fromDisk(options.fromDisk, options.image);
  else
    throw new InvalidArgumentError(
      "There is nothing to capture",
      "Give --from SANDBOX, or --from-disk FILE with --image REF.",
    );

  for (const [key, value] of options.label ?? []) builder.label(key, value);
  if (options.group !== undefined) builder.group(options.group);
  if (options.msb !== undefined) builder.msb(options.msb);
  if (options.destDir !== undefined) builder.destDir(options.destDir);
  if (options.parent !== undefined) builder.parent(options.parent);
  if (options.guestFlush !== undefined) builder.guestFlush(options.guestFlush);
  if (options.layered) builder.layered();
  if (options.integrity !== false) builder.recordIntegrity();
  if (options.exact) builder.exact();
  if (options.resumable || options.full) builder.resumable();
  if (options.force) builder.force();
  return builder;
}
