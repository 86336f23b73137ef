import type { Command } from "commander";
import { diffSnapshots, type FileChange, type FileEntry } from "../../sdk/index.js";
import { markedPath, entryJson, printListing, sizeCell, sizeColumn } from "../listing.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerDiff(program: Command): void {
  defineCommand(program, {
    usage: "diff <before> <after>",
    summary: "List the paths that were added, changed or deleted between two snapshots",
    examples: ["diff base with-deps"],
  }).action(async (first: string, second: string, options: object) => {
    const session = sessionFor(options);
    await printListing(session, await diffSnapshots(first, second, session), {
      heading: `CHANGE   ${sizeColumn("BEFORE")}  ${sizeColumn("AFTER")}  PATH`,
      line,
      json: changeJson,
      empty: "No files differ.",
    });
  });
}

function changeJson({ path, change, before, after, images }: FileChange): object {
  return { path, change, before: before && entryJson(before), after: after && entryJson(after), images };
}

function line({ path, change, before, after, images }: FileChange): string {
  const entry = after ?? before;
  const what = images ? `${path} (${imagesText(images)})` : entry ? markedPath(entry) : path;
  return [change.padEnd("changed".length), size(before), size(after), what].join("  ");
}

function imagesText({ before, after }: NonNullable<FileChange["images"]>): string {
  const [from, to] = [before, after].map(({ ref, digest }) => (before.ref === after.ref ? digest : ref));
  return `the images differ, and their files are not compared: ${from} -> ${to}`;
}

function size(entry: FileEntry | null): string {
  return sizeCell(entry && entry.type !== "directory" ? entry.sizeBytes : null);
}
