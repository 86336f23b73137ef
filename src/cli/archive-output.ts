// For the commands that write an archive, to a file or to standard output.
import { fstatSync, statSync } from "node:fs";
import { isatty } from "node:tty";
import { type ArchiveOutput, InvalidArgumentError, type SaveResult } from "../sdk/index.js";
import type { Session } from "./session.js";

type Written = Pick<SaveResult, "digest" | "path" | "archiveBytes" | "archiveDigest" | "notes">;

export interface ArchiveTarget {
  readonly output: ArchiveOutput;
  /** Tells the result wherever the archive is not. `more` adds fields under `--json`. */
  readonly report: (written: Written, lines: readonly string[], more?: object) => void;
}

export interface ArchiveStreams {
  readonly output: ArchiveOutput;
  readonly toStdout: boolean;
  /** Says nothing where a remark would end up in the archive, as after 2>&1. */
  readonly note: (text: string) => void;
}

export function archiveStreams(session: Session, out: string): ArchiveStreams {
  const toStdout = out === "-" || isOpenAs(1, out);
  if (toStdout && process.stdout.isTTY)
    throw new InvalidArgumentError("Standard output is a terminal", "Pipe the archive on, or name a file.");
  const note = isOpenAs(2, toStdout ? 1 : out) ? (): void => {} : session.note;
  return { output: toStdout ? process.stdout : out, toStdout, note };
}

export function archiveOutput(session: Session, out: string, quiet = false): ArchiveTarget {
  const { output, toStdout, note } = archiveStreams(session, out);
  return {
    output,
    report({ digest, path, archiveBytes, archiveDigest, notes }, lines, more) {
      if (!quiet) for (const text of notes) note(`note: ${text}`);
      const result = { ...more, digest, path, archive_bytes: archiveBytes, archive_digest: archiveDigest, notes };
      if (!session.json && !quiet) note(`archive digest: ${archiveDigest}`);
      if (!toStdout) session.print(result, quiet ? [] : lines);
      else if (session.json) note(JSON.stringify(result));
    },
  };
}

/** Whether `file`, a path or another descriptor, is the very thing that `fd` is open on. */
function isOpenAs(fd: number, file: string | number): boolean {
  try {
    const open = fstatSync(fd, { bigint: true });
    const other = typeof file === "number" ? fstatSync(file, { bigint: true }) : statSync(file, { bigint: true });
    // Everything may share /dev/null, and loses nothing by it.
    return open.dev === other.dev && open.ino === other.ino && (!open.isCharacterDevice() || isatty(fd));
  } catch {
    // The operation reports a path that it cannot use.
    return false;
  }
}
