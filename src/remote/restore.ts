// Makes one file from its map. Each frame is fetched and decoded once, and its blocks go wherever the file has them.
import { rm } from "node:fs/promises";
import { blocksOf, type Disk, piecesOf } from "../disk/disk.js";
import { BLOCK } from "../disk/units.js";
import { hasCode, SnapshotIntegrityError } from "../errors.js";
import { Runs } from "../pipeline/blocks/runs.js";
import { withOutput } from "../pipeline/output-file.js";
import { lanesFor } from "../pool/threads.js";
import { meter, type OperationOptions } from "../progress.js";
import { lastAtOrBelow } from "../sorted.js";
import { Assembly } from "./assembly.js";
import type { Frame } from "./packs/format.js";
import type { PackReader } from "./packs/reader.js";
import { PackWorkers } from "./packs/workers.js";
import { Partial } from "./partial.js";
import { eachStretch, type FileMap, Usage } from "./places.js";
import { type PackSource, type Seed, Seeding } from "./seeds.js";

/** Bounds the memory of a plan. Only a file in more runs than this has a frame fetched twice. */
const RUNS_AT_A_TIME = 1 << 18;
const BYTES_WORTH_RESUMING = 16 << 20;
/** Decoding and writing a byte is several times the work of hashing it. */
const EFFORT = 4;
/** So that some are decoded while others wait for the device. */
const FRAMES_PER_RANGE = 3;

export interface RestoreSource extends PackSource {
  /** Where the unfinished files of pulls are kept. Null to keep and use none. */
  readonly partials: string | null;
}

export interface RestoreJob {
  readonly map: FileMap;
  readonly size: number;
  /** Its hash, by any algorithm. */
  readonly hash: string;
  /** The new file, which is synced on return. */
  readonly path: string;
  readonly phase: string;
  /** Files that may have some of its blocks, the likeliest first. */
  readonly seeds: readonly Seed[];
  /** Whether `check` is given the file's Merkle root. */
  readonly wantsRoot: boolean;
  /** Rejects with `SnapshotIntegrityError` unless the finished file is right. */
  readonly check: (root: string | null) => Promise<void>;
}

/** Threads take a while to start, which the steps before a restore can hide. */
export function expectRestore(bytes: number): void {
  lanesFor(EFFORT * bytes);
}

export async function restoreFile(source: RestoreSource, job: RestoreJob, options: OperationOptions): Promise<void> {
  const bytes = job.map.runs.blocks * BLOCK;
  const partial =
    source.partials !== null && bytes >= BYTES_WORTH_RESUMING ? new Partial(source.partials, job.hash) : null;

  /** Gives the seeds for another attempt, if these may be why it failed. */
  const attempt = async (seeds: readonly Seed[]): Promise<Seed[] | null> => {
    const workers = new PackWorkers(EFFORT * bytes, options.signal);
    const seeding = seeds.length > 0 ? new Seeding(source, job.map, options) : null;
    const checkedSeeds = (): Seed[] => (seeding?.isOnTrust ? seeds.map(({ path }) => ({ path })) : []);
    try {
      await seeding?.search(seeds);
      const outline = outlineOf(job);
      const fault = await withOutput(job.path, outline, async (file) => {
        const advance = meter(options, job.phase, bytes);
        advance(0);
        await partial?.keep(job.path);
        const assembly = new Assembly(outline, file, job.wantsRoot, advance);
        const rest = (await seeding?.copyTo(assembly, workers)) ?? job.map;
        if (seeding) await workers.flush();
        await partial?.dropEarlier();
        for (const part of partsOf(rest)) await fetchInto(assembly, part, source.reader, workers);
        await workers.flush();
        const found = await job.check(job.wantsRoot ? await assembly.root(job.path, options) : null).then(
          () => null,
          (error: unknown) => (error instanceof SnapshotIntegrityError ? error : Promise.reject(error)),
        );
        await partial?.dropOwn();
        return found;
      });
      if (fault && !seeding) throw fault;
      // A seed may have rotted, or changed since it was searched.
      return fault && checkedSeeds();
    } catch (error) {
      if (hasCode(error, "ENOSPC", "EDQUOT")) await partial?.dropOwn();
      if (hasCode(error, "EIO") && seeding?.isOnTrust) return checkedSeeds();
      throw error;
    } finally {
      await workers.stop();
      seeding?.close();
    }
  };

  let seeds: Seed[] | null = [...(partial?.earlier ?? []).map((path) => ({ path })), ...job.seeds];
  while ((seeds = await attempt(seeds))) await rm(job.path, { force: true });
}

async function fetchInto(assembly: Assembly, part: FileMap, reader: PackReader, workers: PackWorkers): Promise<void> {
  const wanted = await reader.framesFor(new Usage([part]));
  const byPack = new Map(
    wanted.map(({ pack, frames }) => [pack.digest, { frames, firsts: frames.map(({ first }) => first) }]),
  );
  const moves = new Map<Frame, number[]>(wanted.flatMap(({ frames }) => frames.map((frame) => [frame, []])));
  eachStretch(part, (pack, first, count, block) => {
    const { frames, firsts } = byPack.get(pack.digest) as { frames: Frame[]; firsts: number[] };
    for (let [index, done] = [lastAtOrBelow(firsts, first), 0]; done < count; index++) {
      const frame = frames[index] as Frame;
      const from = first + done - frame.first;
      const length = Math.min(count - done, frame.blocks - from);
      moves.get(frame)?.push(from, length, block + done);
      done += length;
    }
  });
  await reader.eachFrame(
    wanted,
    (pack, frame, bytes) => {
      // One thread takes all of a frame's deliveries, since it still has the blocks from the first.
      let worker: PackWorkers["idlest"] | undefined;
      return assembly.add(moves.get(frame) ?? [], async (delivery) => {
        const done = await (worker ??= workers.idlest).call("scatter", bytes, frame, delivery);
        if (!done) throw reader.damagedFrame(pack, frame);
        return done;
      });
    },
    FRAMES_PER_RANGE,
  );
}

function* partsOf({ runs, places }: FileMap): Generator<FileMap> {
  if (runs.length <= RUNS_AT_A_TIME) return yield { runs, places };
  let part = new Runs();
  for (const { block, count, place } of runs) {
    part.append(block, count, place);
    if (part.length < RUNS_AT_A_TIME) continue;
    yield { runs: part, places };
    part = new Runs();
  }
  yield { runs: part, places };
}

function outlineOf({ map, size }: RestoreJob): Disk {
  const joined = new Runs();
  map.runs.forEach((block, count) => joined.append(block, count, block));
  const data = Array.from(joined, ({ block, count }) => ({ offset: block * BLOCK, length: count * BLOCK }));
  return { size, pieces: piecesOf(blocksOf(data, size), null) };
}
