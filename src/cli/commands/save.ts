import type { Command } from "commander";
import { InvalidArgumentError, saveArchive, type SaveOpts } from "../../sdk/index.js";
import { wholeNumber } from "../arguments.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerSave(program: Command): void {
  defineCommand(program, {
    usage: "save <ref> <out>",
    summary: "Write a snapshot to an archive, or to standard output with -",
    examples: [
      "save base base.tar.zst --with-image",
      "save app app.delta.tar.zst --since base",
      "save app - | ssh host msbsnap load -",
    ],
  })
    .option("--with-parents", "include every ancestor")
    .option("--with-image", "include the image, so that it boots offline")
    .option("--plain-tar", "do not compress; a name that ends in .tar implies it")
    .option("--level <N>", "a zstd level, 1 to 19, in place of the tuned default", wholeNumber)
    .option("--since <ref>", "hold only the blocks that differ from this snapshot; only msbsnap loads the result")
    .option("--no-verify", "do not check the recorded hash, to salvage a damaged snapshot")
    .action(save);
}

async function save(reference: string, out: string, options: SaveOpts): Promise<void> {
  const session = sessionFor(options);
  const toStdout = out === "-" || out === "/dev/stdout";
  if (toStdout && process.stdout.isTTY)
    throw new InvalidArgumentError("Standard output is a terminal", "Pipe the archive on, or name a file.");
  const { digest, path, archiveBytes, notes } = await saveArchive(reference, toStdout ? process.stdout : out, {
    ...options,
    ...session,
  });
  for (const text of notes) session.note(`note: ${text}`);
  const result = { digest, path, archive_bytes: archiveBytes, notes };
  if (!toStdout) session.print(result, [out]);
  else if (session.json) session.note(JSON.stringify(result));
}
