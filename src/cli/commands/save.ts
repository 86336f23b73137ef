import { fstatSync, statSync } from "node:fs";
import { isatty } from "node:tty";
import { type Command, Option } from "commander";
import { InvalidArgumentError, saveArchive, type SaveOpts } from "../../sdk/index.js";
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
  const toStdout = out === "-" || isOpenAs(1, out);
  if (toStdout && process.stdout.isTTY)
    throw new InvalidArgumentError("Standard output is a terminal", "Pipe the archive on, or name a file.");
  // After 2>&1, a remark would end up in the archive.
  const note = isOpenAs(2, toStdout ? 1 : out) ? (): void => {} : session.note;
  const { digest, path, archiveBytes, archiveDigest, notes } = await saveArchive(
    reference,
    toStdout ? process.stdout : out,
    { ...options, ...session },
  );
  for (const text of quiet ? [] : notes) note(`note: ${text}`);
  const result = { digest, path, archive_bytes: archiveBytes, archive_digest: archiveDigest, notes };
  if (!session.json && !quiet) note(`archive digest: ${archiveDigest}`);
  if (!toStdout) session.print(result, quiet ? [] : [out]);
  else if (session.json) note(JSON.stringify(result));
}

/** Whether `file`, a path or another descriptor, is the very thing that `fd` is open on. */
function isOpenAs(fd: number, file: string | number): boolean {
  try {
    const open = fstatSync(fd, { bigint: true });
    const other = typeof file === "number" ? fstatSync(file, { bigint: true }) : statSync(file, { bigint: true });
    // Everything may share /dev/null, and loses nothing by it.
    return open.dev === other.dev && open.ino === other.ino && (!open.isCharacterDevice() || isatty(fd));
  } catch {
    // The save reports a path that it cannot use.
    return false;
  }
}
