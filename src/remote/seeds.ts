// Takes what it can of a file from files that are here already, wherever in them a block lies.
import { type SourceFile, Sources } from "../disk/source-file.js";
import { totalLength } from "../disk/extents.js";
import { BLOCK } from "../disk/units.js";
import { explained, MsbsnapError } from "../errors.js";
import { hashBlocks, type HashedBlocks } from "../pipeline/blocks/pass.js";
import { Runs } from "../pipeline/blocks/runs.js";
import { NOWHERE } from "../pipeline/blocks/table.js";
import { DirectReader } from "../pipeline/direct.js";
import type { OperationOptions } from "../progress.js";
import { lastAtOrBelow } from "../sorted.js";
import { allEnded } from "../together.js";
import type { Assembly } from "./assembly.js";
import { BlockIndex } from "./block-index/block-index.js";
import { RemoteError } from "./errors.js";
import { FRAME_BLOCKS } from "./packs/format.js";
import type { PackReader } from "./packs/reader.js";
import type { PackWorkers } from "./packs/workers.js";
import { inParallel } from "./parallel.js";
import { eachStretch, type FileMap, type Pack, PackList } from "./places.js";
import type { Remote } from "./remote.js";

/** So many bytes are searched in about the time that it takes to fetch one. */
const SEARCHED_PER_FETCHED = { folder: 4, s3: 32, registry: 32 };
const ALWAYS_WORTH_SEARCHING = 16 << 20;
/** The search ends after this many seeds that each gave under a tenth of what was lacking. */
const MOST_POOR_SEEDS = 2;
const COPIES_IN_FLIGHT = 8;
const MOST_BLOCKS = 2 ** 32 - 2;

export interface Seed {
  readonly path: string;
  /** Gives its map if the remote has this very file, which spares hashing it. */
  readonly readMap?: () => Promise<(FileMap & { readonly size: number }) | null>;
}

export interface PackSource {
  readonly remote: Remote;
  readonly reader: PackReader;
  readonly blockKey: string;
}

export class Seeding {
  readonly #sources = new Sources("all");
  /** Their blocks are counted through them all. */
  readonly #seeds: { files: SourceFile[]; starts: number[]; end: number } = { files: [], starts: [], end: 0 };
  readonly #list = new PackList();
  readonly #runs: Runs;
  /** For each place, one more than the seeds' block that has it. */
  readonly #found: Uint32Array;
  readonly #lacking: Uint8Array;
  #lackingCount = 0;
  #isOnTrust = false;
  #index: BlockIndex | undefined;

  constructor(
    private readonly source: PackSource,
    file: FileMap,
    private readonly options: OperationOptions,
  ) {
    this.#runs = this.#list.adopt(file).runs;
    [this.#found, this.#lacking] = [new Uint32Array(this.#list.size), new Uint8Array(this.#list.size)];
    for (const { place, count } of this.#runs) this.#lacking.fill(1, place, place + count);
    for (const each of this.#lacking) this.#lackingCount += each;
  }

  /** Whether it went by the map of some seed, and so has not seen that this one is sound. */
  get isOnTrust(): boolean {
    return this.#isOnTrust;
  }

  /** `seeds` has the likeliest first. One that cannot be read is passed over. */
  async search(seeds: readonly Seed[]): Promise<void> {
    let poor = 0;
    try {
      for (const seed of seeds) {
        const before = this.#lackingCount;
        if (before === 0 || poor === MOST_POOR_SEEDS) break;
        if ((await this.#unlessFailing(this.#searchIn(seed))) && this.#lackingCount > 0.9 * before) poor++;
      }
    } finally {
      this.#index?.close();
    }
  }

  /** Copies what was found, and gives the rest. */
  async copyTo(assembly: Assembly, workers: PackWorkers): Promise<FileMap> {
    const rest = new Runs();
    const readers = new Map<SourceFile, DirectReader | null>();
    try {
      for (const seed of this.#seeds.files) readers.set(seed, await DirectReader.for(seed));
      await inParallel(this.#copies(rest), COPIES_IN_FLIGHT, ({ seed, moves }) =>
        assembly.add(moves, async (delivery) => {
          const runs = delivery.batch.runs.map((run) => ({ ...run, file: seed.file }));
          const isInside = runs.every(({ fileOffset, length }) => fileOffset + length <= seed.size);
          const isRead = isInside && (await readers.get(seed)?.read({ ...delivery.batch, runs }));
          return workers.idlest.call("copy", seed.file.fd, delivery, isRead);
        }),
      );
    } finally {
      await Promise.all([...readers.values()].map((reader) => reader?.close()));
    }
    return { runs: rest, places: this.#list };
  }

  close(): void {
    this.#sources.close();
  }

  async #searchIn({ path, readMap }: Seed): Promise<boolean> {
    const [seed, map] = await allEnded([
      this.#sources.open(path, this.options.signal),
      readMap && this.#unlessFailing(readMap()),
    ]);
    const worth = this.#lackingCount * BLOCK * SEARCHED_PER_FETCHED[this.source.remote.storage.kind];
    const seeds = this.#seeds;
    const [start, end] = [seeds.end, seeds.end + Math.ceil(seed.size / BLOCK)];
    const fits = map?.size === seed.size;
    if ((!fits && totalLength(seed.pieces) > ALWAYS_WORTH_SEARCHING + worth) || end > MOST_BLOCKS || end === start)
      return false;
    seeds.files.push(seed);
    seeds.starts.push(start);
    seeds.end = end;

    this.#isOnTrust ||= fits;
    if (fits) eachStretch(map, (pack, first, count, block) => this.#note(pack, first, count, start + block));
    else await this.#hash(seed, start);
    return true;
  }

  async #hash(seed: SourceFile, start: number): Promise<void> {
    const { remote, reader, blockKey } = this.source;
    const isNeeded = ({ digest }: Pack): boolean => this.#list.startOf(digest) !== undefined;
    const index = (this.#index ??= await BlockIndex.open(remote.cache, blockKey, isNeeded, () => false));
    await index.learn(reader, this.#list.packs);
    const take = ({ data, hashes }: HashedBlocks): void => {
      let hash = 0;
      for (const { offset, length } of data) {
        for (let done = 0; done < length; done += BLOCK) {
          const known = index.find(hashes, hash++);
          if (known === NOWHERE) continue;
          const { pack, first } = index.places.locate(known);
          this.#note(pack, first, 1, start + (offset + done) / BLOCK);
        }
      }
    };
    const key = Buffer.from(blockKey, "hex");
    await hashBlocks(seed, { phase: "comparing", key, hash: false, withBytes: false, take }, this.options);
  }

  /** The seeds have `count` blocks of a pack, from their `block` on. */
  #note({ digest }: Pack, first: number, count: number, block: number): void {
    const start = this.#list.startOf(digest);
    if (start === undefined) return;
    for (let place = start + first, end = place + count; place < end; place++) {
      if (!this.#lacking[place]) continue;
      this.#lacking[place] = 0;
      this.#lackingCount--;
      this.#found[place] = 1 + block + place - start - first;
    }
  }

  /** A server's failure is not passed over, or a silent one would be waited for once for each seed. */
  #unlessFailing<Result>(work: Promise<Result>): Promise<Result | null> {
    return work.catch((error: unknown) => {
      this.options.signal?.throwIfAborted();
      if (explained(error) instanceof MsbsnapError && !(error instanceof RemoteError)) return null;
      throw error;
    });
  }

  /** Jobs of up to a frame's worth from one seed. What no seed has is appended to `rest`. */
  *#copies(rest: Runs): Generator<{ seed: SourceFile; moves: number[]; blocks: number }> {
    const { files, starts } = this.#seeds;
    const jobs = files.map((seed) => ({ seed, moves: [] as number[], blocks: 0 }));
    for (const { block, count, place } of this.#runs) {
      for (let done = 0; done < count; done++) {
        const found = (this.#found[place + done] as number) - 1;
        if (found < 0) {
          rest.append(block + done, 1, place + done);
          continue;
        }
        const seed = lastAtOrBelow(starts, found);
        const job = jobs[seed] as (typeof jobs)[number];
        const [from, to, { moves }] = [found - (starts[seed] as number), block + done, job];
        const length = moves.at(-2) ?? 0;
        if (moves.at(-3) === from - length && moves.at(-1) === to - length) moves[moves.length - 2] = length + 1;
        else moves.push(from, 1, to);
        if (++job.blocks < FRAME_BLOCKS) continue;
        jobs[seed] = { seed: job.seed, moves: [], blocks: 0 };
        yield job;
      }
    }
    yield* jobs.filter(({ blocks }) => blocks > 0);
  }
}
