import { readSync } from "node:fs";
import { changedError, type Disk, type FileRef } from "../disk/disk.js";
import { endOf, firstEndingAfter } from "../disk/extents.js";
import { Pace } from "../pacer.js";
import type { PlacedReader } from "./node.js";

/** Reads on this thread. A filesystem takes many small reads, and a trip to the thread pool costs more than each. */
export function blockingReader({ size, pieces }: Disk, signal?: AbortSignal): PlacedReader {
  const pace = new Pace(signal);
  return {
    size,
    place(range, offset, spans) {
      const end = endOf(range);
      for (
        let index = firstEndingAfter(pieces, range.offset), piece;
        (piece = pieces[index]) && piece.offset < end;
        index++
      ) {
        const from = Math.max(range.offset, piece.offset);
        const length = Math.min(end, endOf(piece)) - from;
        spans.push([
          offset + from - range.offset,
          length,
          (piece.file as FileRef).fd,
          piece.fileOffset + from - piece.offset,
        ]);
      }
    },
    async read(target, offset) {
      if (pace.due) await pace.rest();
      const end = offset + target.length;
      let at = offset;
      for (let index = firstEndingAfter(pieces, at), piece; (piece = pieces[index]) && piece.offset < end; index++) {
        if (piece.offset > at) target.fill(0, at - offset, (at = piece.offset) - offset);
        const { fd, path } = piece.file as FileRef;
        for (const stop = Math.min(end, endOf(piece)); at < stop;) {
          const count = readSync(fd, target, at - offset, stop - at, piece.fileOffset + at - piece.offset);
          if (count === 0) throw changedError(path);
          at += count;
        }
      }
      if (at < end) target.fill(0, at - offset);
    },
  };
}
