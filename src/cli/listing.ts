// What `files` and `diff` share. Either may print hundreds of thousands of lines.
import type { FileEntry } from "../sdk/index.js";
import { bar, type Session } from "./session.js";
import { formatBytes, printable } from "./text.js";

const PRINTED_AT_ONCE = 500;
const SIZE_WIDTH = "1023.9 KiB".length;

export interface Layout<Item> {
  readonly heading: string;
  readonly line: (item: Item) => string;
  readonly json: (item: Item) => object;
  /** Said on stderr when there is nothing to list. */
  readonly empty: string;
}

/** Prints a piece at a time, so that the text is never held whole. */
export async function printListing<Item>(
  session: Session,
  items: readonly Item[],
  layout: Layout<Item>,
): Promise<void> {
  if (items.length === 0) return session.json ? session.print([], []) : session.note(layout.empty);
  function* pieces(): Generator<string> {
    yield session.json ? "[" : layout.heading;
    for (let start = 0; start < items.length; start += PRINTED_AT_ONCE) {
      const some = items.slice(start, start + PRINTED_AT_ONCE);
      if (session.json) yield (start > 0 ? "," : "") + JSON.stringify(some.map(layout.json), null, 2).slice(1, -2);
      else yield some.map((item) => `\n${printable(layout.line(item))}`).join("");
    }
    yield session.json ? "\n]\n" : "\n";
  }
  await copyToStdout(pieces(), session);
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
    texts.set(value, text);
    return text;
  };
}
