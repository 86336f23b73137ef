import type { Command } from "commander";
import { Snapshot } from "../../sdk/index.js";
import { defineCommand, onNote, sessionFor } from "../session.js";

export function registerReindex(program: Command): void {
  defineCommand(program, {
    usage: "reindex [dir]",
    summary: "Rebuild the index, and add the snapshots under DIR to it",
    examples: ["reindex", "reindex /mnt/snapshots"],
  }).action(async (dir: string | undefined, options: object) => {
    const indexed = await Snapshot.reindex(dir, { onNote });
    sessionFor(options).print({ indexed }, [`Indexed ${indexed} snapshot${indexed === 1 ? "" : "s"}`]);
  });
}
