import type { Command } from "commander";
import { commitImage, type CommitOptions } from "../../sdk/index.js";
import { archiveStreams } from "../archive-output.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerCommit(program: Command): void {
  defineCommand(program, {
    usage: "commit <ref> <out>",
    summary: "Write a snapshot as an OCI image archive, or to standard output with -",
    examples: ["commit app - | docker load", "commit app app.tar --tag registry.example.com/team/app:1"],
  })
    .option("-t, --tag <name:tag>", "the image's name; by default localhost/ and the snapshot's name")
    .option("-f, --force", "replace a file that is in the way")
    .option("--no-verify", "do not check the known hashes, to salvage a damaged snapshot")
    .action(commit);
}

async function commit(reference: string, out: string, options: CommitOptions): Promise<void> {
  const session = sessionFor(options);
  const { output, toStdout, note } = archiveStreams(session, out);
  const written = await commitImage(reference, output, { ...options, ...session });
  const { tag, manifestDigest, configDigest, layers, path, archiveBytes, notes } = written;
  const result = {
    tag,
    manifest_digest: manifestDigest,
    config_digest: configDigest,
    layers,
    path,
    archive_bytes: archiveBytes,
    notes,
  };
  for (const text of notes) note(`note: ${text}`);
  if (!session.json) note(`image: ${tag} (${manifestDigest})`);
  if (!toStdout) session.print(result, [out]);
  else if (session.json) note(JSON.stringify(result));
}
