import type { Command } from "commander";
import { type LoadOptions, Snapshot } from "../../sdk/index.js";
import { pathOrStdin, windowOption } from "../arguments.js";
import { printInstalled } from "../record.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerLoad(program: Command): void {
  defineCommand(program, {
    usage: "load <archive> [dest]",
    summary: "Check an archive, or standard input with -, and install its snapshot",
    examples: ["load base.tar.zst", "load base.tar.zst --name base-v2", "load base.tar.zst /mnt/snapshots"],
  })
    .option("--name <name>", "store it under this name in place of its own")
    .option("--expect <digest>", "refuse it unless this archive digest, or snapshot digest, covers all of it")
    .option("--allow-unrecorded", "also install a disk or an image that the expected digest does not cover")
    .option("--no-verify", "do not check the recorded hash, to salvage a damaged snapshot")
    .option("-f, --force", "replace a different snapshot of that name")
    .addOption(windowOption())
    .action(async (archive: string, dest: string | undefined, options: LoadOptions) => {
      const session = sessionFor(options);
      const handle = await Snapshot.load(pathOrStdin(archive), dest, { ...options, ...session });
      printInstalled(session, handle.toJSON(), false);
    });
}
