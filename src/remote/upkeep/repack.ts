// Moves the blocks that are in use out of packs that also hold others, and points each record at their new places.
import pLimit from "p-limit";
import { BLOCK } from "../../disk/units.js";
import { HASH_WORDS } from "../../pipeline/blocks/hash.js";
import { meter, type OperationOptions } from "../../progress.js";
import { lastAtOrBelow } from "../../sorted.js";
import { type Claim, readCondemned, withClaim } from "../claims.js";
import { DamagedBlobError, unlessDamaged } from "../errors.js";
import { readRecords } from "../holdings.js";
import { allFilesOf, encodeMap, readMap } from "../map.js";
import { keyOfBlob, listBlobs } from "../objects.js";
import { checkOf } from "../packs/format.js";
import { PackReader } from "../packs/reader.js";
import { PackWorkers } from "../packs/workers.js";
import { PackWriter } from "../packs/writer.js";
import { inParallel } from "../parallel.js";
import { type FileMap, type Locator, type Pack, PackList, type Stretch, Usage } from "../places.js";
import { blobsOf, type PackedRecord, readRecord, recordOfFields } from "../record.js";
import type { Remote } from "../remote.js";

/** The old packs go after each round, so a prune needs only about this much free space. */
const ROUND_BYTES = 1 << 30;
const THOROUGH_BLOCKS = 16_384;
const MAPS_AT_A_TIME = 8;

/** Where the runs of one old pack went, in its order. */
interface Moved {
  readonly firsts: readonly number[];
  readonly runs: ReadonlyArray<{ readonly first: number; readonly count: number; readonly place: number }>;
}

export class Repacker {
  /** Packs that this prune has had its try at, or has made. */
  readonly #settled = new Set<string>();

  constructor(
    private readonly remote: Remote,
    private readonly options: OperationOptions,
  ) {}

  /** False if there was nothing to do. */
  async round(): Promise<boolean> {
    const { storage } = this.remote;
    const records = [...(await readRecords(storage)).values()].filter(
      (each): each is PackedRecord => !(each instanceof Error),
    );
    const [condemned, sizes, damaged] = await Promise.all([
      readCondemned(storage),
      listBlobs(storage),
      this.remote.damagedBlobs(),
    ]);
    const usage = new Usage();
    await inParallel(records, MAPS_AT_A_TIME, async (record) => {
      const isWhole = blobsOf(record).every(({ digest, size }) => sizes.get(digest) === size && !damaged.has(digest));
      const map = isWhole ? await unlessDamaged(readMap(storage, record)) : null;
      // What is left of a damaged snapshot stays as it is.
      if (map) usage.add(allFilesOf(map));
      else for (const { digest } of record.packs) this.#settled.add(digest);
    });

    // A pack that a dead prune condemned is of no use to a push, so it is emptied too.
    const isDue = (pack: Pack): boolean =>
      !this.#settled.has(pack.digest) && (usage.countIn(pack) < pack.blocks || condemned.has(pack.digest));
    const blockKey = records.find(({ packs }) => packs.some(isDue))?.block_key;
    if (blockKey === undefined) return false;
    const alike = records.filter((record) => record.block_key === blockKey);
    const chosen = new Map<string, Pack>();
    let bytes = 0;
    for (const pack of alike.flatMap(({ packs }) => packs)) {
      if (bytes >= ROUND_BYTES || !isDue(pack)) continue;
      chosen.set(pack.digest, pack);
      this.#settled.add(pack.digest);
      bytes += pack.size;
    }

    await withClaim(storage, null, async (claim) => {
      const fresh = new PackList();
      const moved = await this.#move([...chosen.values()], usage, blockKey, fresh, claim);
      const affected = alike.filter(({ packs }) => packs.some(({ digest }) => moved.has(digest)));
      for (const record of affected) await unlessDamaged(this.#rewrite(record, moved, fresh, claim));
    });
    return true;
  }

  async #move(
    packs: readonly Pack[],
    usage: Usage,
    blockKey: string,
    fresh: PackList,
    claim: Claim,
  ): Promise<Map<string, Moved>> {
    const { storage } = this.remote;
    const total = packs.reduce((sum, pack) => sum + usage.countIn(pack), 0);
    const advance = meter(this.options, "repacking", total * BLOCK);
    const [reader, workers] = [new PackReader(storage), new PackWorkers(total * BLOCK, this.options.signal)];
    const writer = new PackWriter(storage, workers, {
      blockKey,
      effort: () => (total <= THOROUGH_BLOCKS ? "thorough" : "quick"),
      onPack: (pack) => (fresh.append(pack), claim.hold(pack), this.#settled.add(pack.digest)),
    });
    const [moved, inTurn] = [new Map<string, Moved>(), pLimit(1)];
    let next = 0;

    const empty = async (pack: Pack): Promise<void> => {
      const hashes = await reader.hashes(pack, await reader.head(pack));
      const runs: Array<Moved["runs"][number]> = [];
      const note = (first: number, count: number): Uint32Array => {
        runs.push({ first, count, place: (next += count) - count });
        advance(count * BLOCK);
        return hashes.subarray(first * HASH_WORDS, (first + count) * HASH_WORDS);
      };
      await reader.eachFrame(await reader.framesFor(usage, [pack]), (_, frame, bytes) =>
        inTurn(async () => {
          const used = [...usage.runsIn(pack, frame.first, frame.blocks)];
          if (checkOf(bytes) !== frame.check) throw reader.damagedFrame(pack, frame);
          if (used[0]?.[1] === frame.blocks) return writer.addFrame(bytes, frame, note(frame.first, frame.blocks));
          await workers.withFrame(bytes, async (memory) => {
            if (!(await workers.idlest.call("decode", memory, frame))) throw reader.damagedFrame(pack, frame);
            for (const [first, count] of used) {
              const at = (first - frame.first) * BLOCK;
              await writer.add(memory.subarray(at, at + count * BLOCK), note(first, count));
            }
          });
        }),
      );
      runs.sort((a, b) => a.first - b.first);
      moved.set(pack.digest, { runs, firsts: runs.map(({ first }) => first) });
    };
    const noting = async (error: unknown): Promise<never> => {
      if (error instanceof DamagedBlobError) await this.remote.noteDamage(error.digest);
      throw error;
    };
    try {
      for (const pack of packs) await unlessDamaged(empty(pack).catch(noting));
      await writer.flush();
      return moved;
    } finally {
      await writer.close();
      await workers.stop();
    }
  }

  /** A record that has changed meanwhile is left as it is, and keeps the old packs until the next prune. */
  async #rewrite(
    record: PackedRecord,
    moved: ReadonlyMap<string, Moved>,
    fresh: PackList,
    claim: Claim,
  ): Promise<void> {
    const { storage } = this.remote;
    const { files, image } = await readMap(storage, record);
    const relocate = ({ runs, places }: FileMap): FileMap => ({ runs, places: afterMove(places, moved, fresh) });
    const { bytes, fields } = encodeMap({
      files: files.map(relocate),
      image: image && { ...image, files: image.files.map(relocate) },
    });
    claim.hold(fields.map);
    await storage.put(keyOfBlob(fields.map.digest), bytes);
    const isUnchanged = async (): Promise<boolean> =>
      (await readRecord(storage, record.digest))?.checksum === record.checksum;
    await claim.commit(recordOfFields({ ...record, ...fields }), isUnchanged);
  }
}

function afterMove(before: Locator, moved: ReadonlyMap<string, Moved>, fresh: PackList): Locator {
  return {
    locate(place: number): Stretch {
      const old = before.locate(place);
      const move = moved.get(old.pack.digest);
      if (!move) return old;
      const run = move.runs[lastAtOrBelow(move.firsts, old.first)];
      const skipped = old.first - (run?.first ?? Infinity);
      if (!run || skipped < 0 || skipped >= run.count) throw new RangeError("a block in use was not moved");
      const now = fresh.locate(run.place + skipped);
      return { ...now, count: Math.min(now.count, run.count - skipped) };
    },
  };
}
