import type { Command } from "commander";
import { InvalidArgumentError, push, type PushOptions, type PushResult, pushSnapshots } from "../../sdk/index.js";
import { printOutcomes } from "../outcomes.js";
import { defineCommand, sessionFor } from "../session.js";
import { formatBytes, shortDigest } from "../../text.js";

export function registerPush(program: Command): void {
  defineCommand(program, {
    usage: "push <ref...>",
    summary: "Send snapshots and their images to a folder, a bucket or a registry",
    examples: [
      "push base app /mnt/backup/snapshots",
      "push app s3://my-bucket/snapshots --name app-latest --force",
      "push app oci://registry.example.com/team/snapshots",
    ],
  })
    .usage("[options] <ref...> <remote>")
    .option("--name <name>", "its name on the remote, in place of its own")
    .option("-f, --force", "take the name from a different snapshot")
    .option("--no-image", "leave the base image out")
    .option("--resend", "send every block, even those that the remote has")
    .option("--create", "start a folder remote even if its parent is absent, or an earlier one there is gone")
    .option("-q, --quiet", "print nothing")
    .action(run);
}

async function run(words: string[], options: PushOptions & { quiet?: boolean }): Promise<void> {
  const [references, remote] = [words.slice(0, -1), words.at(-1) as string];
  if (references.length === 0)
    throw new InvalidArgumentError("No remote was given", "Name the snapshots, and then the remote.");
  const session = sessionFor(options);
  const settings = { ...options, ...session };
  const show = (result: PushResult): void => {
    const summary = session.json ? [] : [summaryOf(result), `archive digest: ${result.archiveDigest}`];
    if (!options.quiet)
      for (const line of [...result.notes.map((text) => `note: ${text}`), ...summary]) session.note(line);
    session.print(jsonOf(result), options.quiet ? [] : [result.digest]);
  };
  if (references.length === 1) return show(await push(references[0] as string, remote, settings));
  printOutcomes(session, await pushSnapshots(references, remote, settings), show, jsonOf);
}

function jsonOf({ archiveDigest, bytesSent, ...rest }: PushResult): object {
  return { ...rest, archive_digest: archiveDigest, bytes_sent: bytesSent };
}

function summaryOf({ name, digest, remote, sent, bytesSent }: PushResult): string {
  const title = name ?? shortDigest(digest);
  if (sent === "nothing" && bytesSent === 0) return `${title} was on ${remote} already`;
  return `pushed ${title} to ${remote}: ${formatBytes(bytesSent)}`;
}
