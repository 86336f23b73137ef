import type { Command } from "commander";
import { type FileEntry, type FileType, listFiles } from "../../sdk/index.js";
import { wholeNumber } from "../arguments.js";
import { defineCommand, sessionFor } from "../session.js";
import { formatBytes } from "../text.js";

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

const HEADING = row("MODE", "OWNER", "SIZE", "ALLOCATED", "MODIFIED (UTC)", "PATH");

export function registerFileListing(program: Command): void {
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
      if (session.json) session.print(entries.map(entryJson), []);
      else if (all.length === 0) session.note(`The snapshot's own layer has nothing under ${path ?? "/"}.`);
      else session.print(null, [HEADING, ...entries.map(line)]);
    });
}

export function entryJson(entry: FileEntry): object {
  return {
    path: entry.path,
    type: entry.type,
    size_bytes: entry.sizeBytes,
    allocated_bytes: entry.allocatedBytes,
    mode: entry.mode,
    uid: entry.uid,
    gid: entry.gid,
    modified_at: entry.modifiedAt.toISOString(),
    target: entry.target,
    opaque: entry.opaque,
  };
}

/** The path, marked with what it is. */
export function describePath({ path, type, target, opaque }: FileEntry): string {
  if (type === "directory") return `${path.replace(/\/?$/, "/")}${opaque ? " (opaque: hides the image's files)" : ""}`;
  if (type === "whiteout") return `${path} (deleted from the image)`;
  return target === null ? path : `${path} -> ${target}`;
}

function bySpaceTaken(a: FileEntry, b: FileEntry): number {
  return b.allocatedBytes - a.allocatedBytes;
}

function line(entry: FileEntry): string {
  return row(
    TYPE_LETTERS[entry.type] + entry.mode.toString(8).padStart(4, "0"),
    `${entry.uid}:${entry.gid}`,
    formatBytes(entry.sizeBytes),
    formatBytes(entry.allocatedBytes),
    entry.modifiedAt.toISOString().slice(0, 16).replace("T", " "),
    describePath(entry),
  );
}

/** The widths are fixed, so that a long listing is not walked twice. */
function row(mode: string, owner: string, size: string, allocated: string, modified: string, path: string): string {
  return `${mode.padEnd(5)}  ${owner.padEnd(9)}  ${size.padStart(10)}  ${allocated.padStart(10)}  ${modified.padEnd(16)}  ${path}`;
}
