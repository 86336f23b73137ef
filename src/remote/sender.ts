// Turns disks into maps, and sends the blocks that the remote lacks.
import { allEnded } from "../together.js";
import type { Disk } from "../disk/disk.js";
import { endOf, totalLength } from "../disk/extents.js";
import { BLOCK } from "../disk/units.js";
import { HASH_WORDS } from "../pipeline/blocks/hash.js";
import { hashBlocks, type HeldBlocks } from "../pipeline/blocks/pass.js";
import { Runs } from "../pipeline/blocks/runs.js";
import { effortOf } from "../pipeline/stages.js";
import type { OperationOptions } from "../progress.js";
import { BlockIndex } from "./block-index/block-index.js";
import type { Claim } from "./claims.js";
import { MemoFile } from "./memo-file.js";
import { type Blob, keyOfBlob } from "./objects.js";
import { PackReader } from "./packs/reader.js";
import { PackWorkers } from "./packs/workers.js";
import { PackWriter } from "./packs/writer.js";
import type { FileMap, Pack } from "./places.js";
import type { Remote } from "./remote.js";
import type { Stock } from "./stock.js";

/** Thorough compression takes several times as long. It gets this many blocks, and one more for so many that were spared. */
const [THOROUGH_BLOCKS, SPARED_PER_THOROUGH] = [4096, 8];
/** Compressing a byte is several times the work of hashing it. */
const COMPRESSION_EFFORT = 4;

export interface SenderSettings extends OperationOptions {
  readonly blockKey: string;
  /** Build on nothing that was there before this push. */
  readonly resend?: boolean;
  /** Hears of each blob as it is sent. */
  readonly onSent: (blob: Blob) => void;
}

interface Running {
  readonly index: BlockIndex;
  readonly memos: MemoFile;
  readonly workers: PackWorkers;
  readonly writer: PackWriter;
}

/** Starts nothing until there is something to send. The caller closes it in any case. */
export class Sender {
  #running: Running | null = null;
  /** Batches are taken strictly in turn. */
  #turn: Promise<void> = Promise.resolve();
  #newBlocks = 0;
  #allBlocks = 0;

  constructor(
    private readonly remote: Remote,
    private readonly stock: Stock,
    private readonly claim: Claim,
    private readonly settings: SenderSettings,
  ) {}

  /** Reads a disk once. Its map can be used after `flush`. */
  async send(disk: Disk, phase: string): Promise<FileMap & { readonly root: string }> {
    const { index, memos, writer } = (this.#running ??= await this.#start(disk));
    const runs = new Runs();
    const take = (blocks: HeldBlocks): Promise<void> =>
      (this.#turn = this.#turn.then(() => this.#take(blocks, runs, index, writer)));
    const key = Buffer.from(this.settings.blockKey, "hex");
    const root = await hashBlocks(disk, { phase, key, memos, withBytes: true, take }, this.settings);
    return { root, runs, places: index.places };
  }

  /** Sends the last blocks, and meanwhile finds out whether the remote still has the rest of `files`. */
  async flush(files: readonly FileMap[]): Promise<boolean> {
    const { index, memos, writer } = this.#running ?? {};
    const packed = files.map((file) => (file.places === index?.places ? before(index.places.size, file) : file));
    const [bears] = await allEnded([this.stock.bears(packed), writer?.flush(), memos?.save()]);
    return bears;
  }

  /** Sends a blob that is no pack, while the index is written. Call it once, after `flush`. */
  async finish(blob: Blob, bytes: Buffer): Promise<void> {
    this.#noteSent(blob);
    this.#running?.index.addPack({ ...blob, blocks: 0 });
    const saving = this.#running?.index.save();
    await this.remote.storage.put(keyOfBlob(blob.digest), bytes).finally(() => saving);
  }

  async close(): Promise<void> {
    const turn = this.#turn;
    // Batches of a pass that failed may still arrive.
    this.#turn = Promise.reject(new Error("the sender was closed"));
    await Promise.allSettled([turn, this.#turn]);
    await this.#running?.writer.close();
    await this.#running?.workers.stop();
    this.#running?.index.close();
    this.#running?.memos.close();
  }

  async #start(disk: Disk): Promise<Running> {
    const { remote, stock, claim } = this;
    const { blockKey, resend, signal } = this.settings;
    const mayUse = (pack: Pack): boolean => {
      const may = stock.has(pack) && (!resend || stock.isOwn(pack));
      if (may) claim.hold(pack);
      return may;
    };
    const index = await BlockIndex.open(remote.cache, blockKey, mayUse, (pack) => stock.isGone(pack));
    const known = resend ? [] : stock.usable;
    await index.learn(new PackReader(remote.storage), known).catch((error: unknown) => {
      index.close();
      throw error;
    });
    const workers = new PackWorkers(COMPRESSION_EFFORT * effortOf(disk.pieces), signal);
    const isLittleNew = (): boolean =>
      known.length > 0 &&
      this.#newBlocks <= THOROUGH_BLOCKS + (this.#allBlocks - this.#newBlocks) / SPARED_PER_THOROUGH;
    const writer = new PackWriter(remote.storage, workers, {
      blockKey,
      effort: () => (isLittleNew() ? "thorough" : "quick"),
      onPack: (pack) => (this.#noteSent(pack), index.addPack(pack)),
    });
    return { index, memos: new MemoFile(remote.cache), workers, writer };
  }

  async #take({ data, hashes, memory }: HeldBlocks, runs: Runs, index: BlockIndex, writer: PackWriter): Promise<void> {
    let first = 0;
    for (const { offset, length, at } of data) {
      const own = hashes.subarray(first * HASH_WORDS, (first += Math.ceil(length / BLOCK)) * HASH_WORDS);
      const fresh = index.place(own, offset / BLOCK, runs);
      this.#newBlocks += totalLength(fresh);
      this.#allBlocks += own.length / HASH_WORDS;
      for (const run of fresh)
        await writer.add(
          memory.subarray(at + run.offset * BLOCK, at + endOf(run) * BLOCK),
          own.subarray(run.offset * HASH_WORDS, endOf(run) * HASH_WORDS),
        );
    }
    if (!index.isFull) return;
    await writer.flush();
    await index.save();
  }

  #noteSent(blob: Blob): void {
    this.stock.addOwn(blob);
    this.claim.hold(blob);
    this.settings.onSent(blob);
  }
}

/** The part of a file whose places lie before `end`. */
function before(end: number, { runs, places }: FileMap): FileMap {
  const part = new Runs();
  runs.forEach((block, count, place) => place < end && part.append(block, Math.min(count, end - place), place));
  return { runs: part, places };
}
