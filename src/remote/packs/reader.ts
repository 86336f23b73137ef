// Reads parts of packs by range.
import limit, { type LimitFunction } from "p-limit";
import { type Hashes, hashesFrom } from "../../pipeline/blocks/hash.js";
import type { DamagedBlobError } from "../errors.js";
import { type Blob, damagedBlob, keyOfBlob, missingBlob } from "../objects.js";
import { inParallel, REQUESTS } from "../parallel.js";
import type { Pack, Usage } from "../places.js";
import type { Storage } from "../storage/storage.js";
import { checkOf, type Frame, MAX_HEAD_BYTES, type PackHead, parseHead } from "./format.js";

/** Frames that lie side by side are fetched together, up to this size. */
const RANGE_BYTES = 5 << 20;
const RANGES = { folder: 4, s3: 6, registry: 6 };

/** None is dropped: shared memory is freed only once every thread has collected its garbage. */
const spare: Buffer[] = [];

export type RangeSource = Pick<Storage, "location" | "kind" | "getRange">;

export interface PackFrames {
  readonly pack: Pack;
  /** In the pack's order. */
  readonly frames: readonly Frame[];
}

export class PackReader {
  readonly #heads = new Map<string, PackHead>();
  /** A disk and its image are fetched side by side, within one bound on memory. */
  readonly #inTurn: LimitFunction;

  constructor(private readonly source: RangeSource) {
    this.#inTurn = limit(RANGES[source.kind]);
  }

  /** Null for a blob that is no pack. */
  async headIfPack(blob: Blob): Promise<PackHead | null> {
    const start = await this.#read(blob, 0, Math.min(blob.size, MAX_HEAD_BYTES));
    try {
      return parseHead(start, blob.size);
    } catch (error) {
      throw error instanceof RangeError ? damagedBlob(this.source, blob, error.message) : error;
    }
  }

  async head(pack: Pack): Promise<PackHead> {
    const head = this.#heads.get(pack.digest) ?? (await this.headIfPack(pack));
    if (head?.blocks !== pack.blocks) throw damagedBlob(this.source, pack, "it is not the pack that was recorded");
    this.#heads.set(pack.digest, head);
    return head;
  }

  async hashes(blob: Blob, { hashes: { offset, length, check } }: PackHead): Promise<Hashes> {
    const bytes = await this.#read(blob, offset, length);
    if (checkOf(bytes) !== check) throw damagedBlob(this.source, blob, "its list of blocks fails its check");
    return hashesFrom(bytes);
  }

  /** The frames that hold a block in use. */
  framesFor(usage: Usage, packs: readonly Pack[] = usage.packs): Promise<PackFrames[]> {
    return inParallel(packs, REQUESTS, async (pack) => {
      const { frames } = await this.head(pack);
      return { pack, frames: frames.filter(({ first, blocks }) => !usage.runsIn(pack, first, blocks).next().done) };
    });
  }

  /**
   * Gives `visit` the unchecked bytes of each frame, in no order, and `width` at a time from each range. Any thread can
   * reach them, until its promise settles.
   */
  async eachFrame(
    wanted: readonly PackFrames[],
    visit: (pack: Pack, frame: Frame, bytes: Buffer) => unknown,
    width = 1,
  ): Promise<void> {
    const fetch = async ({ pack, frames }: PackFrames): Promise<void> => {
      const [first, last] = [frames[0], frames.at(-1)] as [Frame, Frame];
      const into = spare.pop() ?? Buffer.from(new SharedArrayBuffer(RANGE_BYTES));
      const bytes = await this.#read(pack, first.offset, last.offset + last.length - first.offset, into);
      await inParallel(frames, width, async (frame) => {
        const at = frame.offset - first.offset;
        await visit(pack, frame, bytes.subarray(at, at + frame.length));
      });
      spare.push(into);
    };
    await inParallel(wanted.flatMap(rangesOf), this.#inTurn.concurrency, (range) => this.#inTurn(fetch, range));
  }

  damagedFrame(pack: Pack, { offset }: Frame): DamagedBlobError {
    return damagedBlob(this.source, pack, `the frame at byte ${offset} fails its check`);
  }

  async #read(blob: Blob, offset: number, length: number, into?: Buffer): Promise<Buffer> {
    const bytes =
      length === 0 ? Buffer.alloc(0) : await this.source.getRange(keyOfBlob(blob.digest), offset, length, into);
    if (!bytes) throw missingBlob(this.source, blob);
    if (bytes.length < length) throw damagedBlob(this.source, blob, "it is cut short");
    return bytes;
  }
}

function rangesOf({ pack, frames }: PackFrames): PackFrames[] {
  const ranges: Frame[][] = [];
  for (const frame of frames) {
    const range = ranges.at(-1) ?? [];
    const [first, last] = [range[0], range.at(-1)];
    const joins = first && last && last.offset + last.length === frame.offset;
    if (joins && frame.offset + frame.length - first.offset <= RANGE_BYTES) range.push(frame);
    else ranges.push([frame]);
  }
  return ranges.map((range) => ({ pack, frames: range }));
}
