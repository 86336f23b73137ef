import type { Command } from "commander";
import { push, type PushOptions, type PushResult } from "../../sdk/index.js";
import { defineCommand, sessionFor } from "../session.js";
import { formatBytes, shortDigest } from "../text.js";

export function registerPush(program: Command): void {
  defineCommand(program, {
    usage: "push <ref> <remote>",
    summary: "Send a snapshot and its image to a folder or to s3://bucket/prefix",
    examples: ["push base /mnt/backup/snapshots", "push app s3://my-bucket/snapshots --name app-latest --force"],
  })
    .option("--name <name>", "its name on the remote, in place of its own")
    .option("-f, --force", "take the name from a different snapshot")
    .option("--no-image", "leave the base image out")
    .option("--resend", "send it whole even if the remote has it, to repair damage")
    .option("--create", "start a folder remote even if its parent is absent, or an earlier one there is gone")
    .action(async (reference: string, remote: string, options: PushOptions) => {
      const session = sessionFor(options);
      const result = await push(reference, remote, { ...options, ...session });
      for (const text of result.notes) session.note(`note: ${text}`);
      if (!session.json)
        for (const line of [summaryOf(result), `archive digest: ${result.archiveDigest}`]) session.note(line);
      const { archiveDigest, bytesSent, ...rest } = result;
      session.print({ ...rest, archive_digest: archiveDigest, bytes_sent: bytesSent }, [result.digest]);
    });
}

function summaryOf({ name, digest, remote, sent, base, bytesSent }: PushResult): string {
  const title = name ?? shortDigest(digest);
  if (sent === "nothing") return `${title} was on ${remote} already`;
  return `pushed ${title} to ${remote}${base ? ` as a delta against ${shortDigest(base)}` : ""}: ${formatBytes(bytesSent)}`;
}
