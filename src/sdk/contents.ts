import type { Readable } from "node:stream";
import { InvalidArgumentError } from "../errors.js";
import type { ExtractResult, FileEntry } from "../guestfs/entry.js";
import type { ListRequest } from "../guestfs/list.js";
import type { OperationOptions } from "../progress.js";
import { checkPath, itemsOf, streamOf, withGuestOf } from "./guests.js";
import { checkArgument, checkOptions } from "./options.js";
import type { SnapshotRef } from "./target.js";

export type { ExtractResult, FileEntry, FileType } from "../guestfs/entry.js";

export interface ListFilesOptions extends OperationOptions {
  /** How many levels to list: 1 gives one directory's entries. All by default. Totals always cover every level. */
  readonly depth?: number;
  /** Lists only this many entries: those that take the most space, largest first. */
  readonly largest?: number;
  /** Lists all that the guest sees. It rejects with `ImageNotFoundError` if the image is not cached. */
  readonly withImage?: boolean;
}

/**
 * Lists what the guest wrote under `path`, each directory before its entries, in the order of their names. A path that
 * is not a directory gives its own entry.
 */
export async function listFiles(
  snapshot: SnapshotRef,
  path: string = "/",
  options: ListFilesOptions = {},
): Promise<FileEntry[]> {
  const request = listRequest(path, options);
  const { listTree } = await import("../guestfs/list.js");
  return withGuestOf("files", snapshot, options.signal, async (guest) => {
    const entries: FileEntry[] = [];
    for await (const batch of listTree(guest, request, Infinity)) for (const entry of batch) entries.push(entry);
    return entries;
  });
}

/** The entries of `listFiles`, one at a time and without holding them all. The disk stays open until the loop ends. */
export function walkFiles(
  snapshot: SnapshotRef,
  path: string = "/",
  options: ListFilesOptions = {},
): AsyncGenerator<FileEntry> {
  const request = listRequest(path, options);
  return itemsOf(async (send) => {
    const { listTree } = await import("../guestfs/list.js");
    await withGuestOf("files", snapshot, options.signal, (guest) => send(listTree(guest, request)));
  }, options.signal);
}

function listRequest(path: string, options: ListFilesOptions): ListRequest {
  checkOptions(options, { depth: "number", largest: "number", withImage: "flag" });
  checkPath(path);
  const { depth = Infinity, largest, withImage } = options;
  for (const [name, value = 1] of Object.entries({ depth, count: largest })) {
    if (value !== Infinity && !(Number.isInteger(value) && value >= 1))
      throw new InvalidArgumentError(`${value} is not a ${name}`, "Give a whole number, 1 or more.");
  }
  return { path, depth, largest, withImage };
}

export interface StatFileOptions extends OperationOptions {
  /** Follows a symlink at the end of the path. */
  readonly follow?: boolean;
}

/** What the guest sees at `path`, under its path without symlinks. A directory's size is not totalled. */
export async function statFile(snapshot: SnapshotRef, path: string, options: StatFileOptions = {}): Promise<FileEntry> {
  checkOptions(options, { follow: "flag" });
  checkPath(path);
  const { entryAt } = await import("../guestfs/file-entry.js");
  return withGuestOf("files", snapshot, options.signal, (guest) =>
    entryAt(guest, path, options.follow ? "follow" : "keep"),
  );
}

/**
 * Opens a file that the guest sees, following symlinks as it would. It rejects if there is no such file. The disk stays
 * open until the stream is read to its end or destroyed.
 */
export async function readFile(
  snapshot: SnapshotRef,
  path: string,
  options: OperationOptions = {},
): Promise<Readable & { readonly sizeBytes: number }> {
  checkOptions(options, {});
  checkPath(path);
  const { chunksOf, openFile } = await import("../guestfs/read.js");
  let sizeBytes = 0;
  const stream = await streamOf(
    (send) =>
      withGuestOf("cat", snapshot, options.signal, async (guest) => {
        const content = await openFile(guest, path);
        sizeBytes = content.size;
        await send(chunksOf(content, options));
      }),
    options,
  );
  return Object.assign(stream, { sizeBytes });
}

export interface ReadFolderOptions extends OperationOptions {
  /** Keeps devices, setuid and setgid bits, and every extended attribute. Only for a guest that you trust. */
  readonly privileged?: boolean;
  /** Told, before the stream ends, of what was left out. */
  readonly onNote?: (note: string) => void;
}

/** A folder or a file that the guest sees, as a tar stream that holds it under its own name. */
export async function readFolder(
  snapshot: SnapshotRef,
  path: string,
  options: ReadFolderOptions = {},
): Promise<Readable> {
  checkOptions(options, { privileged: "flag", onNote: "function" });
  checkPath(path);
  const { tarOfPath } = await import("../guestfs/extract/to-tar.js");
  return streamOf(
    (send) =>
      withGuestOf("extract", snapshot, options.signal, async (guest) => send(await tarOfPath(guest, path, options))),
    options,
  );
}

export interface ExtractOptions extends Omit<ReadFolderOptions, "onNote"> {
  /** Replaces files and symlinks that are in the way. A folder is never replaced. */
  readonly force?: boolean;
}

/**
 * Copies out what the guest sees at `path`. A folder's entries go into `destination`, which is made if need be. A file
 * becomes `destination`, or goes into it if that is a folder. Nothing lands anywhere else.
 */
export async function extractFiles(
  snapshot: SnapshotRef,
  path: string,
  destination: string,
  options: ExtractOptions = {},
): Promise<ExtractResult> {
  checkOptions(options, { privileged: "flag", force: "flag" });
  checkPath(path);
  checkArgument("The destination", destination, "text");
  const { extractTo } = await import("../guestfs/extract/to-folder.js");
  return withGuestOf("extract", snapshot, options.signal, (guest) => extractTo(guest, path, destination, options));
}
