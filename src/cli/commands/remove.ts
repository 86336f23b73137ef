import type { Command } from "commander";
import { removeSnapshots } from "../../sdk/index.js";
import { errorJson, reportError } from "../exit.js";
import { defineCommand, onNote, sessionFor } from "../session.js";

interface Options {
  force?: boolean;
  remote?: string;
  quiet?: boolean;
}

export function registerRemove(program: Command): void {
  defineCommand(program, {
    usage: "remove <ref...>",
    summary: "Delete snapshots",
    examples: ["remove app base", "remove base --force", "remove app --remote /mnt/backup/snapshots"],
  })
    .alias("rm")
    .option("-f, --force", "remove it even if it is the parent of others")
    .option("--remote <remote>", "remove from this remote in place of the home")
    .option("-q, --quiet", "print nothing")
    .action(remove);
}

async function remove(references: string[], options: Options): Promise<void> {
  const session = sessionFor(options);
  const { force, remote } = options;
  const results = await removeSnapshots(references, { force, remote, onNote, signal: session.signal });
  session.print(
    results.map(({ target, error }) => ({ target, removed: !error, error: error ? errorJson(error) : undefined })),
    results.flatMap(({ target, error }) => (error || options.quiet ? [] : `Removed ${target}`)),
  );
  for (const error of new Set(results.map((result) => result.error))) if (error) reportError(error);
}
