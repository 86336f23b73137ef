import type { Command } from "commander";
import { MsbsnapError, Snapshot } from "../../sdk/index.js";
import { errorJson, reportError } from "../exit.js";
import { defineCommand, sessionFor } from "../session.js";

interface Options {
  force?: boolean;
  quiet?: boolean;
}

export function registerRemove(program: Command): void {
  defineCommand(program, {
    usage: "remove <ref...>",
    summary: "Delete snapshots",
    examples: ["remove app base", "remove base --force"],
  })
    .alias("rm")
    .option("-f, --force", "remove it even if it is the parent of others")
    .option("-q, --quiet", "print nothing")
    .action(remove);
}

async function remove(references: string[], options: Options): Promise<void> {
  const session = sessionFor(options);
  const failures = new Map<string, MsbsnapError>();
  // A parent may be named before its children, so what they held back is tried again.
  for (let pending = [...new Set(references)], before = Infinity; pending.length > 0 && pending.length < before;) {
    for (const reference of pending) {
      session.signal.throwIfAborted();
      failures.delete(reference);
      await Snapshot.remove(reference, { ...options, signal: session.signal }).catch((error: unknown) => {
        if (!(error instanceof MsbsnapError)) throw error;
        failures.set(reference, error);
      });
    }
    before = pending.length;
    pending = pending.filter((reference) => failures.get(reference)?.code === "snapshot_has_children");
  }
  const results = references.map((target) => ({
    target,
    removed: !failures.has(target),
    error: failures.has(target) ? errorJson(failures.get(target)) : undefined,
  }));
  session.print(
    results,
    results.flatMap(({ target, removed }) => (removed && !options.quiet ? `Removed ${target}` : [])),
  );
  failures.forEach(reportError);
}
