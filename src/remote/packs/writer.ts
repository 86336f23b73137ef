// Gathers blocks into frames, and frames into packs, in the order in which they are added.
import { sha256Of } from "../../artifact/digest.js";
import { BLOCK } from "../../disk/units.js";
import { tooLarge } from "../../os/refusals.js";
import { copyInto } from "../../pipeline/batch.js";
import { bytesOfHashes, HASH_BYTES, type Hashes } from "../../pipeline/blocks/hash.js";
import { keyOfBlob } from "../objects.js";
import type { Pack } from "../places.js";
import type { Storage } from "../storage/storage.js";
import {
  encodeHead,
  FRAME_BLOCKS,
  type FrameSummary,
  MAX_FRAME_BYTES,
  MAX_FRAMES,
  MAX_HEAD_BYTES,
  MAX_PACK_BLOCKS,
} from "./format.js";
import type { Effort } from "./worker.js";
import { borrowFrameMemory, FRAMES_IN_FLIGHT, type PackWorkers, returnFrameMemory } from "./workers.js";

/** A pack is closed once its frames reach this size. */
const PACK_BYTES = 8 << 20;
/** Left free before the frames, so that a pack is sent from one buffer without a copy. */
const HEAD_ROOM = MAX_HEAD_BYTES + MAX_PACK_BLOCKS * HASH_BYTES;
/** Beside the one that is being filled. */
const UPLOADS = { folder: 2, s3: 3, registry: 3 };

export interface PackSettings {
  /** In hex. */
  readonly blockKey: string;
  /** Asked for each frame. */
  readonly effort: () => Effort;
  /** Hears of each pack in order, before it is uploaded. */
  readonly onPack: (pack: Pack) => void;
}

/** A caller waits for each call before the next, and calls `close` in any case. */
export class PackWriter {
  #open: { memory: Uint8Array; hashes: Buffer; blocks: number } | null = null;
  readonly #compressing: Array<Promise<void>> = [];
  readonly #uploading: Array<Promise<void>> = [];
  readonly #spareBodies: Buffer[] = [];
  #pack: { body: Buffer; length: number; frames: FrameSummary[]; hashes: Buffer[] } | null = null;

  constructor(
    private readonly storage: Storage,
    private readonly workers: PackWorkers,
    private readonly settings: PackSettings,
  ) {}

  /** `bytes` are whole blocks, with a hash for each. */
  async add(bytes: Uint8Array, hashes: Hashes): Promise<void> {
    const hashBytes = bytesOfHashes(hashes);
    for (let done = 0; done * BLOCK < bytes.length;) {
      const open = (this.#open ??= {
        memory: borrowFrameMemory(),
        hashes: Buffer.allocUnsafe(FRAME_BLOCKS * HASH_BYTES),
        blocks: 0,
      });
      const count = Math.min(FRAME_BLOCKS - open.blocks, bytes.length / BLOCK - done);
      copyInto(open.memory, bytes.subarray(done * BLOCK, (done + count) * BLOCK), open.blocks * BLOCK);
      hashBytes.copy(open.hashes, open.blocks * HASH_BYTES, done * HASH_BYTES, (done + count) * HASH_BYTES);
      open.blocks += count;
      done += count;
      if (open.blocks === FRAME_BLOCKS) await this.#endFrame();
    }
  }

  /** Takes a frame of another pack as it is. */
  async addFrame(bytes: Uint8Array, frame: FrameSummary, hashes: Hashes): Promise<void> {
    await this.#endFrame();
    const memory = borrowFrameMemory();
    copyInto(memory, bytes);
    await this.#append(memory, Promise.resolve(frame), bytesOfHashes(hashes));
  }

  /** Resolves once every block so far is in a pack on the storage. */
  async flush(): Promise<void> {
    await this.#endFrame();
    await waitFor(this.#compressing, 0);
    await this.#endPack();
    await waitFor(this.#uploading, 0);
  }

  /** Drops what was not flushed. */
  async close(): Promise<void> {
    await Promise.allSettled(this.#compressing);
    await Promise.allSettled(this.#uploading);
    if (this.#open) returnFrameMemory(this.#open.memory);
    this.#open = null;
  }

  async #endFrame(): Promise<void> {
    if (!this.#open) return;
    const { memory, hashes, blocks } = this.#open;
    this.#open = null;
    const compressed = this.workers.idlest.call("compress", memory, blocks, this.settings.effort());
    await this.#append(memory, compressed, hashes.subarray(0, blocks * HASH_BYTES));
  }

  async #append(memory: Uint8Array, compressed: Promise<FrameSummary>, hashes: Buffer): Promise<void> {
    const earlier = this.#compressing.at(-1);
    const append = async (): Promise<void> => {
      const frame = await compressed.finally(() => earlier);
      const body = (): Buffer =>
        this.#spareBodies.pop() ?? Buffer.allocUnsafeSlow(HEAD_ROOM + PACK_BYTES + MAX_FRAME_BYTES);
      const pack = (this.#pack ??= { body: body(), length: 0, frames: [], hashes: [] });
      copyInto(pack.body, memory.subarray(0, frame.length), HEAD_ROOM + pack.length);
      pack.length += frame.length;
      pack.frames.push(frame);
      pack.hashes.push(hashes);
      if (pack.length >= PACK_BYTES || pack.frames.length === MAX_FRAMES) await this.#endPack();
    };
    enqueue(
      this.#compressing,
      append().finally(() => returnFrameMemory(memory)),
    );
    await waitFor(this.#compressing, FRAMES_IN_FLIGHT);
  }

  async #endPack(): Promise<void> {
    if (!this.#pack) return;
    const { body, length, frames } = this.#pack;
    const hashes = Buffer.concat(this.#pack.hashes);
    this.#pack = null;
    const head = encodeHead(this.settings.blockKey, frames, hashes);
    const bytes = body.subarray(HEAD_ROOM - hashes.length - head.length, HEAD_ROOM + length);
    hashes.copy(bytes, head.copy(bytes));
    const digest = sha256Of(bytes);
    this.settings.onPack({ digest, size: bytes.length, blocks: hashes.length / HASH_BYTES });
    const upload = this.storage.put(keyOfBlob(digest), bytes).then(
      () => void this.#spareBodies.push(body),
      (error: unknown) => Promise.reject(tooLarge(error, "A pack", this.storage.location)),
    );
    enqueue(this.#uploading, upload);
    await waitFor(this.#uploading, UPLOADS[this.storage.kind]);
  }
}

function enqueue(queue: Array<Promise<void>>, work: Promise<void>): void {
  // A failure is reported when its turn to be awaited comes.
  work.catch(() => {});
  queue.push(work);
}

/** Until at most `most` are left. One that failed stays, so that nothing after it counts as done. */
async function waitFor(queue: Array<Promise<void>>, most: number): Promise<void> {
  while (queue.length > most) {
    await queue[0];
    void queue.shift();
  }
}
