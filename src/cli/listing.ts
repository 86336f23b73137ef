// What `files`, `find` and `diff` share. Each may print hundreds of thousands of lines.
import type { FileEntry } from "../sdk/index.js";
import { bar, type Session } from "./session.js";
import { formatBytes, printable } from "../text.js";

const PRINTED_AT_ONCE = 500;
const MAX_REMEMBERED = 20_000;
const SIZE_WIDTH = "1023.9 KiB".length;

export interface Layout<Item> {
  readonly heading: string;
  readonly line: (item: Item) => string;
  readonly json: (item: Item) => object;
  /** Said on stderr when there is nothing to list. */
  readonly empty: string;
}

/** Prints a piece at a time, so that neither the items nor the text is ever held whole. Gives their number. */
export async function printListing<Item>(
  session: Session,
  items: AsyncIterable<Item>,
  layout: Layout<Item>,
): Promise<number> {
  let count = 0;
  const textOf = (some: Item[]): string => {
    const isFirst = count === some.length;
    bar.clear();
    if (session.json) return (isFirst ? "[" : ",") + JSON.stringify(some.map(layout.json), null, 2).slice(1, -2);
    return (isFirst ? `${layout.heading}\n` : "") + some.map((item) => `${printable(layout.line(item))}\n`).join("");
  };
  async function* pieces(): AsyncGenerator<string> {
    const waiting: Item[] = [];
    // Someone at a terminal should not wait for a piece to fill.
    const atOnce = process.stdout.isTTY ? 1 : PRINTED_AT_ONCE;
    for await (const item of items) {
      count++;
      if (waiting.push(item) === atOnce) yield textOf(waiting.splice(0));
    }
    if (waiting.length > 0) yield textOf(waiting);
    if (session.json) yield count > 0 ? "\n]\n" : "[]\n";
  }
  await copyToStdout(pieces(), session);
  if (count === 0 && !session.json) session.note(layout.empty);
  return count;
}

/** The guest is not trusted, so its files may not send commands to the terminal. */
export function terminalText(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(/[^\n\t]+/g, printable);
}

/** Copies `source` to stdout at the pace of whatever reads it. */
export async function copyToStdout(
  source: Iterable<string> | AsyncIterable<string | Buffer>,
  { signal }: Session,
): Promise<void> {
  const { pipeline } = process.getBuiltinModule("node:stream/promises");
  bar.clear();
  await pipeline(source, process.stdout, { end: false, signal }).catch((error: unknown) => {
    // Faults of stdout itself, such as a reader that has seen enough, are dealt with for all commands alike.
    if (!(error instanceof Error && "syscall" in error && error.syscall === "write")) throw error;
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
    from_image: entry.fromImage,
  };
}

/** The path, marked with what it is. */
export function markedPath({ path, type, target, opaque }: FileEntry): string {
  if (type === "directory") return `${path === "/" ? "" : path}/${opaque ? " (opaque: hides the image's files)" : ""}`;
  if (type === "whiteout") return `${path} (deleted from the image)`;
  return target === null ? path : `${path} -> ${target}`;
}

/** Columns have fixed widths, so that no line waits for the last. */
export function sizeColumn(text: string): string {
  return text.padStart(SIZE_WIDTH);
}

export const sizeCell: (bytes: number | null) => string = remembered((bytes) => sizeColumn(formatBytes(bytes)));

/** Formatting takes longer than finding the files, and most values come up again and again. */
export function remembered<Value>(format: (value: Value) => string): (value: Value) => string {
  const texts = new Map<Value, string>();
  return (value) => {
    const text = texts.get(value) ?? format(value);
    if (texts.size < MAX_REMEMBERED) texts.set(value, text);
    return text;
  };
}
