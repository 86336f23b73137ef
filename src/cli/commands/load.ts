import { statSync } from "node:fs";
import { type Command, Option } from "commander";
import { loadArchives, type LoadArchivesOptions } from "../../sdk/index.js";
import { pathOrStdin, windowOption } from "../arguments.js";
import { printInstalled, recordJson } from "../record.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerLoad(program: Command): void {
  defineCommand(program, {
    usage: "load <archive...>",
    summary: "Check archives, or standard input with -, and install their snapshots",
    examples: [
      "load base.tar.zst",
      "load base.tar.zst --name base-v2",
      "load base.tar.zst --dest /mnt/snapshots",
      "load monday.msb tuesday.msb --group app",
    ],
  })
    .alias("import")
    .option("--dest <dir>", "install under this folder, in place of the home's")
    .option("--name <name>", "store it under this name in place of its own")
    .option("--group <group>", "add it to this group of msb 0.7, in place of one of its own name")
    .option("--set-head", "make it the group's head, even if it does not descend from the present one")
    .option("--base <ref>", "a snapshot or an archive that a delta needs, if that is not in the home")
    .addOption(new Option("--msb <version>", "write this msb's format, in place of the home's").choices(["0.6", "0.7"]))
    .option("--expect <digest>", "refuse it unless this archive digest, or snapshot digest, covers all of it")
    .option("--allow-unrecorded", "also install a disk or an image that the expected digest does not cover")
    .option("--no-verify", "do not check the recorded hash, to salvage a damaged snapshot")
    .option("-f, --force", "replace a different snapshot of that name")
    .option("-q, --quiet", "print nothing")
    .addOption(windowOption())
    .action(load);
}

async function load(words: string[], options: LoadArchivesOptions & { quiet?: boolean }): Promise<void> {
  const session = sessionFor(options);
  const dest = options.dest ?? (words.length === 2 && isFolder(words[1] as string) ? words.pop() : undefined);
  const handles = await loadArchives(words.map(pathOrStdin), { ...options, dest, ...session });
  const records = handles.map((handle) => handle.toJSON());
  if (session.json && records.length > 1) return session.print(records.map(recordJson), []);
  for (const record of records) printInstalled(session, record, options.quiet);
}

/** msb 0.6 takes the destination as a second argument. A mistyped archive must not become a folder. */
function isFolder(word: string): boolean {
  const stats = statSync(word, { throwIfNoEntry: false });
  return stats ? stats.isDirectory() : !/^-$|\.(msb|tar|zst|t?gz)$/i.test(word);
}
