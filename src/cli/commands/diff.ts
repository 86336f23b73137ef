import type { Command } from "commander";
import { diffSnapshots, type FileChange, type FileEntry } from "../../sdk/index.js";
import { defineCommand, sessionFor } from "../session.js";
import { formatBytes, table } from "../text.js";
import { describePath, entryJson } from "./files.js";

export function registerDiff(program: Command): void {
  defineCommand(program, {
    usage: "diff <before> <after>",
    summary: "List the paths that were added, changed or deleted between two snapshots",
    examples: ["diff base with-deps"],
  }).action(async (first: string, second: string, options: object) => {
    const session = sessionFor(options);
    const changes = await diffSnapshots(first, second, session);
    if (session.json) session.print(changes.map(changeJson), []);
    else if (changes.length === 0) session.note("No files differ.");
    else session.print(null, table([["CHANGE", "BEFORE", "AFTER", "PATH"], ...changes.map(cells)]));
  });
}

function changeJson({ path, change, before, after }: FileChange): object {
  return { path, change, before: before && entryJson(before), after: after && entryJson(after) };
}

function cells({ path, change, before, after }: FileChange): string[] {
  const size = (entry: FileEntry | null): string =>
    formatBytes(entry && entry.type !== "directory" ? entry.sizeBytes : null);
  const entry = after ?? before;
  return [change, size(before), size(after), entry ? describePath(entry) : path];
}
