import { type Command, Option } from "commander";
import { InvalidArgumentError, saveArchive, type SaveOpts } from "../../sdk/index.js";
import { archiveOutput } from "../archive-output.js";
import { wholeNumber } from "../arguments.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerSave(program: Command): void {
  defineCommand(program, {
    usage: "save <ref> [out]",
    summary: "Write a snapshot to an archive, or to standard output with -",
    examples: [
      "save base base.tar.zst --with-image",
      "save app app.delta.tar.zst --since base",
      "save app - | ssh host msbsnap load -",
    ],
  })
    .alias("export")
    .option("-o, --output <out>", "the archive, in place of the second argument")
    .option("--with-parents", "include every ancestor")
    .option("--with-image", "include the image, so that it boots offline")
    .option("--plain-tar", "do not compress; a name that ends in .tar implies it")
    .option("--level <N>", "a zstd level, 1 to 19, in place of the tuned default", wholeNumber)
    .option("--since <ref>", "hold only the blocks that differ from this snapshot; only msbsnap loads the result")
    .option("--no-verify", "do not check the recorded hash, to salvage a damaged snapshot")
    .option("--last-layers <N>", "hold only the newest N layers of a 0.7 snapshot", wholeNumber)
    .addOption(new Option("--msb <version>", "write this msb's format, in place of its own").choices(["0.6", "0.7"]))
    .option("-q, --quiet", "print nothing")
    .action(save);
}

async function save(
  reference: string,
  given: string | undefined,
  flags: SaveOpts & { output?: string; quiet?: boolean },
): Promise<void> {
  const session = sessionFor(flags);
  const { output, quiet, ...options } = flags;
  const out = given ?? output;
  if (out === undefined || (given !== undefined && output !== undefined))
    throw new InvalidArgumentError("Save writes one archive", "Name it after the snapshot, or with -o.");
  const target = archiveOutput(session, out, quiet);
  target.report(await saveArchive(reference, target.output, { ...options, ...session }), [out]);
}
