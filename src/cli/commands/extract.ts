import type { Command } from "commander";
import { extractFiles, type ExtractOptions, InvalidArgumentError, readFolder } from "../../sdk/index.js";
import { EXIT, exitWith } from "../exit.js";
import { copyToStdout } from "../listing.js";
import { defineCommand, onNote, type Session, sessionFor } from "../session.js";
import { formatBytes } from "../../text.js";

const NAMED_REFUSALS = 20;

export function registerExtract(program: Command): void {
  defineCommand(program, {
    usage: "extract <ref> <path> <dest>",
    summary: "Copy a file or a folder out, or write it as a tar stream with -",
    examples: [
      "extract base /root/project ./project",
      "extract base /etc/hosts .",
      "extract base /var/log - | gzip > logs.tar.gz",
    ],
  })
    .option("-f, --force", "replace files that are in the way")
    .option("--privileged", "keep devices, setuid bits and all attributes: only for a guest that you trust")
    .action((ref: string, path: string, dest: string, options: ExtractOptions) =>
      dest === "-" ? toStdout(ref, path, options, sessionFor(options)) : toFolder(ref, path, dest, options),
    );
}

async function toFolder(ref: string, guestPath: string, dest: string, options: ExtractOptions): Promise<void> {
  const session = sessionFor(options);
  const result = await extractFiles(ref, guestPath, dest, { ...options, ...session });
  const { path, entries, sizeBytes, refused, notes } = result;
  for (const text of notes) onNote(text);
  session.print({ path, entries, size_bytes: sizeBytes, refused, notes }, [
    `Extracted ${entries} ${entries === 1 ? "entry" : "entries"}, ${formatBytes(sizeBytes)}, to ${path}`,
  ]);
  if (refused.length === 0) return;
  for (const each of refused.slice(0, NAMED_REFUSALS)) session.note(`left out: ${each}`);
  session.note(
    `error: The destination's filesystem refused ${refused.length} of the entries: their names are too long, are not UTF-8 or differ from another only in case, or they are links or devices that it does not allow. Extract those one by one, or as a tar stream with -.`,
  );
  exitWith(EXIT.failed);
}

async function toStdout(ref: string, path: string, { privileged }: ExtractOptions, session: Session): Promise<void> {
  if (process.stdout.isTTY)
    throw new InvalidArgumentError("Standard output is a terminal", "Pipe the tar stream on, or name a folder.");
  const notes: string[] = [];
  const tar = await readFolder(ref, path, { privileged, signal: session.signal, onNote: (text) => notes.push(text) });
  await copyToStdout(tar, session);
  if (session.json) session.note(JSON.stringify({ notes }));
  else for (const text of notes) onNote(text);
}
