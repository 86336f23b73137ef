import type { Command } from "commander";
import { findFiles, type FindOptions, type FoundFile } from "../../sdk/index.js";
import { EXIT, exitWith, statusOf } from "../exit.js";
import { entryJson, markedPath, printListing, sizeCell, sizeColumn } from "../listing.js";
import { defineCommand, sessionFor } from "../session.js";

const NAME_WIDTH = 20;

export function registerFind(program: Command): void {
  defineCommand(program, {
    usage: "find <glob> [ref...]",
    summary: "Say which snapshots hold a path",
    examples: ["find .env", "find '*.pem' base with-deps", "find '/usr/lib/**/libssl*' --with-image"],
  })
    .option("-i, --ignore-case", "take upper and lower case as the same")
    .option("--with-image", "also look among the files of each snapshot's image")
    .action(async (glob: string, refs: string[], options: FindOptions) => {
      const session = sessionFor(options);
      const found = findFiles(glob, {
        ...options,
        signal: session.signal,
        snapshots: refs.length > 0 ? refs : undefined,
        onError(error, snapshot) {
          session.note(`error: ${snapshot}: ${error.message}`);
          exitWith(statusOf(error));
        },
      });
      const count = await printListing(session, found, {
        heading: `${"SNAPSHOT".padEnd(NAME_WIDTH)}  ${sizeColumn("SIZE")}  PATH`,
        line,
        json: ({ snapshot, entry }) => ({ snapshot, entry: entryJson(entry) }),
        empty: `Nothing ${options.withImage ? "" : "that a guest wrote "}matches ${glob}.`,
      });
      if (count === 0) exitWith(EXIT.notFound);
    });
}

function line({ snapshot, entry }: FoundFile): string {
  const size = sizeCell(entry.type === "directory" ? null : entry.sizeBytes);
  return [snapshot.name.padEnd(NAME_WIDTH), size, markedPath(entry)].join("  ");
}
