import type { Command } from "commander";
import { MsbsnapError, pinSnapshot, unpinSnapshot } from "../../sdk/index.js";
import { errorJson, reportError } from "../exit.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerPin(program: Command): void {
  defineCommand(program, {
    usage: "pin <ref...>",
    summary: "Protect snapshots from prune, remove and --force",
    examples: ["pin base", "pin release-1 release-2"],
  }).action((references: string[], options: object) => setPinned(references, true, options));
  defineCommand(program, {
    usage: "unpin <ref...>",
    summary: "Take that protection away",
    examples: ["unpin base"],
  }).action((references: string[], options: object) => setPinned(references, false, options));
}

async function setPinned(references: readonly string[], pinned: boolean, options: object): Promise<void> {
  const session = sessionFor(options);
  const results: object[] = [];
  for (const target of references) {
    try {
      const { digest, path } = await (pinned ? pinSnapshot : unpinSnapshot)(target, session);
      results.push({ target, pinned, digest, path });
      if (!session.json) session.print(null, [`${pinned ? "Pinned" : "Unpinned"} ${target}`]);
    } catch (error) {
      if (!(error instanceof MsbsnapError)) throw error;
      results.push({ target, error: errorJson(error) });
      reportError(error);
    }
  }
  session.print(results, []);
}
