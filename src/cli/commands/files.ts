import type { Command } from "commander";
import { type FileEntry, type FileType, listFiles } from "../../sdk/index.js";
import { wholeNumber } from "../arguments.js";
import { markedPath, entryJson, printListing, remembered, sizeCell, sizeColumn } from "../listing.js";
import { defineCommand, sessionFor } from "../session.js";

const TYPE_LETTERS: Record<FileType, string> = {
  file: "-",
  directory: "d",
  symlink: "l",
  whiteout: "w",
  "character-device": "c",
  "block-device": "b",
  fifo: "p",
  socket: "s",
};

const MINUTE = 60_000;
const minuteCell = remembered((minute: number) =>
  new Date(minute * MINUTE).toISOString().slice(0, 16).replace("T", " "),
);

export function registerFiles(program: Command): void {
  defineCommand(program, {
    usage: "files <ref> [path]",
    summary: "List the files that the guest wrote, without booting",
    examples: ["files base", "files base /root --depth 1", "files base --largest 20"],
  })
    .option("--depth <levels>", "list only this many levels; sizes still cover them all", wholeNumber)
    .option("--largest <count>", "list only what takes the most space, largest first", wholeNumber)
    .action(async (ref: string, path: string | undefined, options: { depth?: number; largest?: number }) => {
      const session = sessionFor(options);
      const { depth, largest } = options;
      const all = await listFiles(ref, path, { signal: session.signal, depth });
      const entries = largest === undefined ? all : all.sort(bySpaceTaken).slice(0, largest);
      await printListing(session, entries, {
        heading: `MODE   OWNER      ${sizeColumn("SIZE")}  ${sizeColumn("ALLOCATED")}  MODIFIED (UTC)    PATH`,
        line,
        json: entryJson,
        empty: `Nothing to list under ${path ?? "/"} in the snapshot's own layer.`,
      });
    });
}

function bySpaceTaken(a: FileEntry, b: FileEntry): number {
  return b.allocatedBytes - a.allocatedBytes;
}

function line(entry: FileEntry): string {
  return [
    TYPE_LETTERS[entry.type] + entry.mode.toString(8).padStart(4, "0"),
    `${entry.uid}:${entry.gid}`.padEnd("1000:1000".length),
    sizeCell(entry.sizeBytes),
    sizeCell(entry.allocatedBytes),
    minuteCell(Math.floor(entry.modifiedAt.getTime() / MINUTE)),
    markedPath(entry),
  ].join("  ");
}
