// Finds where a sparse file has data, which costs two system calls for each run of it.
import { seekData, seekHole } from "../os/system.js";
import { paced } from "../pacer.js";
import { Actor, lanesFor } from "../pool/threads.js";
import { appendExtent, endOf, type Extent } from "./extents.js";
import { BLOCK } from "./units.js";

/** A file with no more runs than this is searched before another thread could help. */
const RUNS_ALONE = 8192;
const PARTS = 64;

export class HoleWorker {
  static readonly role = "holes";

  constructor(private readonly fd: number) {}

  /** Offsets and lengths by turns, which cross threads sooner than objects. */
  search(start: number, end: number): Float64Array {
    return Float64Array.from([...dataRuns(this.fd, start, end)].flatMap(({ offset, length }) => [offset, length]));
  }
}

export async function findData(fd: number, size: number, signal?: AbortSignal): Promise<Extent[]> {
  const found: Extent[] = [];
  for (const run of dataRuns(fd, 0, size)) if (found.push(run) === RUNS_ALONE) break;
  if (found.length < RUNS_ALONE) return found;
  const start = endOf(found.at(-1) as Extent);
  const step = Math.ceil((size - start) / PARTS / BLOCK) * BLOCK;
  const workers = lanesFor(Infinity).map((lane) => Actor.start(lane, HoleWorker, fd, signal));
  try {
    const parts = await Promise.all(
      Array.from({ length: PARTS }, (_, part) =>
        (workers[part % workers.length] as Actor<HoleWorker>).call(
          "search",
          start + part * step,
          Math.min(size, start + (part + 1) * step),
        ),
      ),
    );
    await paced(parts, (runs) => {
      for (let at = 0; at < runs.length; at += 2) appendExtent(found, runs[at] as number, runs[at + 1] as number);
    });
    return found;
  } finally {
    await Promise.all(workers.map((worker) => worker.stop()));
  }
}

/**
 * In whole blocks, also where the filesystem's own are smaller. Only what the filesystem calls a hole is left out:
 * after a search that fails or makes no sense, the rest of the file counts as data.
 */
function* dataRuns(fd: number, start: number, size: number): Generator<Extent> {
  const piece = (offset: number, end: number): Extent => ({ offset, length: end - offset });
  for (let at = start, covered = start; at < size;) {
    const offset = Math.max(covered, at - (at % BLOCK));
    const hole = seekHole(fd, at);
    if (hole === undefined || hole < at) return yield piece(offset, size);
    const end = Math.min(size, Math.ceil(hole / BLOCK) * BLOCK);
    if (hole > at && end > offset) {
      yield piece(offset, end);
      covered = end;
    }
    if (covered === size) return;
    // Always from inside a hole: from inside data, macOS skips to the next run.
    const next = seekData(fd, hole);
    if (next === -1) return;
    if (next === undefined || next <= hole) return yield piece(Math.max(covered, hole - (hole % BLOCK)), size);
    at = next;
  }
}
