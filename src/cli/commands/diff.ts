import type { Command } from "commander";
import { diffSnapshots, type FileChange, type FileEntry } from "../../sdk/index.js";
import { describePath, entryJson, printListing, sizeCell, sizeColumn } from "../listing.js";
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

function changeJson({ path, change, before, after }: FileChange): object {
  return { path, change, before: before && entryJson(before), after: after && entryJson(after) };
}

function line({ path, change, before, after }: FileChange): string {
  const entry = after ?? before;
  return [change.padEnd("changed".length), size(before), size(after), entry ? describePath(entry) : path].join("  ");
}

function size(entry: FileEntry | null): string {
  return sizeCell(entry && entry.type !== "directory" ? entry.sizeBytes : null);
}
