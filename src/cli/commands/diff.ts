import type { Command } from "commander";
import { type FileChange, type FileEntry, type TextPatch, walkChanges } from "../../sdk/index.js";
import { markedPath, entryJson, printListing, sizeCell, sizeColumn, copyToStdout, terminalText } from "../listing.js";
import { bar, defineCommand, onNote, sessionFor } from "../session.js";

export function registerDiff(program: Command): void {
  defineCommand(program, {
    usage: "diff <before> <after> [path]",
    summary: "List the paths that were added, changed or deleted between two snapshots",
    examples: ["diff base with-deps", "diff base with-deps /etc --patch"],
  })
    .option("-p, --patch", "show how text files changed, as a unified diff")
    .action(async (first: string, second: string, path: string | undefined, options: { patch?: boolean }) => {
      const session = sessionFor(options);
      const changes = walkChanges(first, second, { ...options, ...session, path, onNote });
      if (options.patch && !session.json) return copyToStdout(patchesOf(changes), session);
      await printListing(session, changes, {
        heading: `CHANGE   ${sizeColumn("BEFORE")}  ${sizeColumn("AFTER")}  PATH`,
        line,
        json: changeJson,
        empty: "No files differ.",
      });
    });
}

async function* patchesOf(changes: AsyncIterable<FileChange>): AsyncGenerator<string> {
  const { patchText } = await import("../patch.js");
  for await (const change of changes) {
    const text = patchText(change, `${change.change} ${subjectOf(change)}`);
    bar.clear();
    yield process.stdout.isTTY ? terminalText(text) : text;
  }
}

function changeJson({ path, change, before, after, images, patch }: FileChange): object {
  const sides = { before: before && entryJson(before), after: after && entryJson(after) };
  return { path, change, ...sides, images, patch: patch && patchJson(patch) };
}

function patchJson(patch: TextPatch): object {
  if (patch.kind !== "text") return patch;
  const hunks = patch.hunks.map((hunk) => ({
    old_start: hunk.oldStart,
    old_lines: hunk.oldLines,
    new_start: hunk.newStart,
    new_lines: hunk.newLines,
    lines: hunk.lines,
  }));
  return { kind: patch.kind, hunks };
}

function line(change: FileChange): string {
  return [change.change.padEnd("changed".length), size(change.before), size(change.after), subjectOf(change)].join(
    "  ",
  );
}

function subjectOf({ path, before, after, images }: FileChange): string {
  const entry = after ?? before;
  return images ? `${path} (${imagesText(images)})` : entry ? markedPath(entry) : path;
}

function imagesText({ before, after, compared }: NonNullable<FileChange["images"]>): string {
  const [from, to] = [before, after].map(({ ref, digest }) => (before.ref === after.ref ? digest : ref));
  return `the images differ${compared ? "" : ", and their files are not compared"}: ${from} -> ${to}`;
}

function size(entry: FileEntry | null): string {
  return sizeCell(entry && entry.type !== "directory" ? entry.sizeBytes : null);
}
