import type { Command } from "commander";
import { pull, type PullOptions } from "../../sdk/index.js";
import { printInstalled } from "../record.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerPull(program: Command): void {
  defineCommand(program, {
    usage: "pull <remote> <name-or-digest>",
    summary: "Fetch, check and install a snapshot, with its image",
    examples: ["pull /mnt/backup/snapshots base", "pull s3://my-bucket/snapshots app-latest --name app"],
  })
    .option("--name <name>", "store it under this name in place of the remote's")
    .option("--expect <digest>", "refuse it unless this is the archive digest that push gave, or its own digest")
    .option("--allow-unrecorded", "also install what the expected digest does not cover")
    .option("-f, --force", "replace a different snapshot of that name")
    .option("--no-image", "leave the base image out")
    .action(async (remote: string, reference: string, options: PullOptions) => {
      const session = sessionFor(options);
      printInstalled(session, (await pull(remote, reference, { ...options, ...session })).toJSON(), false);
    });
}
