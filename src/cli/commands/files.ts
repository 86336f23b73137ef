import type { Command } from "commander";
import {
  type FileEntry,
  type FileType,
  ImageNotFoundError,
  type ListFilesOptions,
  walkFiles,
} from "../../sdk/index.js";
import { wholeNumber } from "../arguments.js";
import { markedPath, entryJson, printListing, remembered, sizeCell, sizeColumn } from "../listing.js";
import { defineCommand, type Session, sessionFor } from "../session.js";
import { terminalWidth } from "../table.js";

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

interface Column {
  readonly heading: string;
  readonly cell: (entry: FileEntry) => string;
  /** Also on a terminal narrower than `WIDE`, where the others would leave the path no room. */
  readonly always?: true;
}

const WIDE = 100;
const OWNER_WIDTH = "1000:1000".length;
const COLUMNS: readonly [Column, ...Column[]] = [
  { heading: "MODE ", cell: ({ type, mode }) => TYPE_LETTERS[type] + mode.toString(8).padStart(4, "0") },
  { heading: "OWNER".padEnd(OWNER_WIDTH), cell: ({ uid, gid }) => `${uid}:${gid}`.padEnd(OWNER_WIDTH) },
  { heading: sizeColumn("SIZE"), cell: ({ sizeBytes }) => sizeCell(sizeBytes), always: true },
  { heading: sizeColumn("ALLOCATED"), cell: ({ allocatedBytes }) => sizeCell(allocatedBytes), always: true },
  { heading: "MODIFIED (UTC)  ", cell: ({ modifiedAt }) => minuteCell(Math.floor(modifiedAt.getTime() / MINUTE)) },
  { heading: "PATH", cell: markedPath, always: true },
];

export function registerFiles(program: Command): void {
  defineCommand(program, {
    usage: "files <ref> [path]",
    summary: "List the files that the guest wrote, without booting",
    examples: ["files base", "files base /root --depth 1", "files base --largest 20", "files base /etc --with-image"],
  })
    .option("--depth <levels>", "list only this many levels; sizes still cover them all", wholeNumber)
    .option("--largest <count>", "list only what takes the most space, largest first", wholeNumber)
    .option("--with-image", "list all that the guest sees, with the image's files")
    .action(async (ref: string, path: string | undefined, options: ListFilesOptions) => {
      const session = sessionFor(options);
      const list = (withImage: boolean): AsyncIterable<FileEntry> =>
        walkFiles(ref, path, { ...options, withImage, signal: session.signal });
      const [first, ...rest] = COLUMNS;
      const columns = terminalWidth() < WIDE ? rest.filter(({ always }) => always) : rest;
      await printListing(session, options.withImage ? withoutImageIfMissing(list, session) : list(false), {
        heading: [first, ...columns].map(({ heading }) => heading).join("  "),
        line: (entry) => columns.reduce((text, { cell }) => `${text}  ${cell(entry)}`, first.cell(entry)),
        json: entryJson,
        empty: `The guest ${options.withImage ? "has" : "wrote"} nothing under ${path ?? "/"}.`,
      });
    });
}

async function* withoutImageIfMissing(
  list: (withImage: boolean) => AsyncIterable<FileEntry>,
  session: Session,
): AsyncGenerator<FileEntry> {
  try {
    yield* list(true);
  } catch (error) {
    if (!(error instanceof ImageNotFoundError)) throw error;
    session.note(`note: Only what the guest wrote is included. ${error.message}`);
    yield* list(false);
  }
}
