// Finds a block among a remote's packs, from files in the home. They say only what a pack holds, which never changes:
// whether a pack is there is for the caller to find out from the storage.
import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Extent } from "../../disk/extents.js";
import { visibleIn } from "../../os/folder.js";
import { replaceFile } from "../../os/staging.js";
import { HASH_WORDS, type Hashes } from "../../pipeline/blocks/hash.js";
import type { Runs } from "../../pipeline/blocks/runs.js";
import { BlockTable, NOWHERE } from "../../pipeline/blocks/table.js";
import { unlessDamaged } from "../errors.js";
import type { Blob } from "../objects.js";
import type { PackReader } from "../packs/reader.js";
import { inParallel } from "../parallel.js";
import { type Pack, PackList } from "../places.js";
import { encodeSegment, type HashedPack, Segment } from "./segment.js";

/** A segment is built in memory, at 21 bytes a block. */
const SEGMENT_BLOCKS = 1 << 18;
const LISTS_AT_A_TIME = 16;

interface Shelved {
  readonly segment: Segment;
  /** Its first place. */
  readonly start: number;
}

/** Places count through the segments, and go on through the blocks that were added since. */
export class BlockIndex {
  readonly places: PackList = new PackList();
  /** Newest first. */
  readonly #shelved: Shelved[] = [];
  /** The packs that `mayUse` has taken. */
  readonly #usable = new Set<Pack>();
  #added = new BlockTable();
  #addedStart = 0;
  #addedPacks: Pack[] = [];
  /** The places that follow the last match in its pack. Most blocks are found there. */
  readonly #ahead = { segment: null as Segment | null, start: 0, next: 0, end: 0 };

  private constructor(
    private readonly folder: string,
    private readonly blockKey: string,
    private readonly mayUse: (pack: Pack) => boolean,
  ) {}

  /** Only a pack that `mayUse` takes is matched. What is known of a pack that `isGone` is dropped in time. */
  static async open(
    stateFolder: string,
    blockKey: string,
    mayUse: (pack: Pack) => boolean,
    isGone: (pack: Pack) => boolean,
  ): Promise<BlockIndex> {
    const index = new BlockIndex(join(stateFolder, `blocks-${blockKey.slice(0, 16)}`), blockKey, mayUse);
    await index.#load(isGone);
    return index;
  }

  /** Whether the added blocks take so much memory that it is time to `save`. */
  get isFull(): boolean {
    return this.#added.size >= SEGMENT_BLOCKS;
  }

  /** Fetches the hashes of those `blobs` that are new to it. No block may have been added since the last `save`. */
  async learn(reader: PackReader, blobs: readonly Blob[]): Promise<void> {
    const fetch = async (blob: Blob): Promise<HashedPack> => {
      const head = await reader.headIfPack(blob);
      // A map, or a pack under another key, is remembered too, so that it is not fetched again.
      if (head?.blockKey !== this.blockKey) return { pack: { ...blob, blocks: 0 }, hashes: new Uint32Array(0) };
      return { pack: { ...blob, blocks: head.blocks }, hashes: await reader.hashes(blob, head) };
    };
    let [fetched, blocks]: [HashedPack[], number] = [[], 0];
    const shelve = (): Promise<void> => {
      const some = fetched;
      [fetched, blocks] = [[], 0];
      return this.#write(
        some.map(({ pack }) => pack),
        (index) => (some[index] as HashedPack).hashes,
      ).then((segment) => this.#shelve(segment));
    };
    const unknown = blobs.filter(({ digest }) => this.places.startOf(digest) === undefined);
    await inParallel(unknown, LISTS_AT_A_TIME, async (blob) => {
      const found = await unlessDamaged(fetch(blob));
      if (found) fetched.push(found);
      if ((blocks += found?.pack.blocks ?? 0) >= SEGMENT_BLOCKS) await shelve();
    });
    if (fetched.length > 0) await shelve();
  }

  /** The place of the hash at `index`, or NOWHERE. */
  find(hashes: Hashes, index: number): number {
    return this.#follow(hashes, index, 1) === 1 ? this.#ahead.next - 1 : this.#search(hashes, index);
  }

  /**
   * Appends a place for each of `hashes` to `runs`, from `block` on. Gives the ranges of those that were new, which must
   * be packed in this order.
   */
  place(hashes: Hashes, block: number, runs: Runs): Extent[] {
    const fresh: Array<{ offset: number; length: number }> = [];
    for (let index = 0, end = hashes.length / HASH_WORDS; index < end;) {
      const count = this.#follow(hashes, index, end - index);
      let place = count > 0 ? this.#ahead.next - count : this.#search(hashes, index);
      if (place === NOWHERE) {
        place = this.#addedStart + this.#added.add(hashes, index, index + 1);
        const last = fresh.at(-1);
        if (last && last.offset + last.length === index) last.length++;
        else fresh.push({ offset: index, length: 1 });
      }
      runs.append(block + index, count || 1, place);
      index += count || 1;
    }
    return fresh;
  }

  /** Takes the packs of the added blocks in order. A blob with no blocks may come in between. */
  addPack(pack: Pack): void {
    this.places.append(pack);
    this.#addedPacks.push(pack);
  }

  /** Moves the added blocks, which must all be in packs by now, to a segment. No place changes. */
  async save(): Promise<void> {
    const packs = this.#addedPacks;
    if (packs.length === 0) return;
    let next = 0;
    const segment = await this.#write(packs, (index) => {
      const { blocks } = packs[index] as Pack;
      return this.#added.hashesAt((next += blocks) - blocks, blocks);
    });
    this.#shelved.unshift({ segment, start: this.#addedStart });
    [this.#added, this.#addedStart, this.#addedPacks] = [new BlockTable(), this.places.size, []];
  }

  close(): void {
    for (const { segment } of this.#shelved.splice(0)) segment.close();
  }

  /** How many hashes from `index` on, up to `most`, go on from the last match. */
  #follow(hashes: Hashes, index: number, most: number): number {
    const { segment, start, next, end } = this.#ahead;
    const count = segment?.matching(next - start, hashes, index * HASH_WORDS, Math.min(most, end - next)) ?? 0;
    this.#ahead.next += count;
    return count;
  }

  #search(hashes: Hashes, index: number): number {
    const added = this.#added.find(hashes, index);
    if (added !== NOWHERE) return this.#addedStart + added;
    for (const { segment, start } of this.#shelved) {
      const found = segment.find(hashes, index * HASH_WORDS, (place) => {
        const { pack, count } = this.places.locate(start + place);
        if (!this.#usable.has(pack) && !(this.mayUse(pack) && this.#usable.add(pack))) return false;
        const ahead = this.#ahead;
        ahead.segment = segment;
        ahead.start = start;
        ahead.next = start + place + 1;
        ahead.end = start + place + count;
        return true;
      });
      if (found !== NOWHERE) return start + found;
    }
    return NOWHERE;
  }

  /** Joins small segments as they double, so that there are few, and rewrites those that are mostly of packs that are gone. */
  async #load(isGone: (pack: Pack) => boolean): Promise<void> {
    const seen = new Set<string>();
    const files = [];
    for (const path of visibleIn(this.folder)) {
      const segment = await openOrDrop(path);
      if (!segment) continue;
      const live = segment.packs.filter((pack) => !isGone(pack) && !seen.has(pack.digest) && seen.add(pack.digest));
      files.push({ path, segment, live: new Set(live), weight: weightOf(live) });
    }
    files.sort((a, b) => a.weight - b.weight);

    const merging: typeof files = [];
    let weight = 0;
    for (const file of files) {
      const isStale = 2 * file.weight < weightOf(file.segment.packs);
      if (weight + file.weight <= SEGMENT_BLOCKS && (isStale || merging.length === 0 || file.weight <= 2 * weight)) {
        merging.push(file);
        weight += file.weight;
      }
    }
    const [only] = merging;
    if (only && merging.length === 1 && only.live.size === only.segment.packs.length) merging.pop();
    for (const file of files.toReversed()) if (!merging.includes(file)) this.#shelve(file.segment);

    const kept = merging.flatMap(({ segment, live }) => {
      const list = new PackList(segment.packs);
      return [...live].map((pack) => ({
        pack,
        read: () => segment.hashesAt(list.startOf(pack.digest) as number, pack.blocks),
      }));
    });
    if (kept.length > 0)
      this.#shelve(
        await this.#write(
          kept.map(({ pack }) => pack),
          (index) => kept[index]?.read() as Hashes,
        ),
      );
    for (const { path, segment } of merging) {
      segment.close();
      await rm(path, { force: true }).catch(() => {});
    }
  }

  #shelve(segment: Segment): void {
    this.#shelved.unshift({ segment, start: this.places.size });
    for (const pack of segment.packs) this.places.append(pack);
    this.#addedStart = this.places.size;
  }

  /** `hashesOf` is asked in order. A home that cannot be written to fails nothing. */
  async #write(packs: readonly Pack[], hashesOf: (index: number) => Hashes): Promise<Segment> {
    const [path, bytes] = [join(this.folder, randomUUID()), encodeSegment(packs, hashesOf)];
    return replaceFile(path, bytes)
      .then(() => Segment.open(path))
      .catch(() => Segment.inMemory(bytes));
  }
}

/** A blob with no blocks takes room too. */
function weightOf(packs: readonly Pack[]): number {
  return packs.reduce((sum, { blocks }) => sum + blocks + 8, 0);
}

/** What cannot be read is fetched again. */
async function openOrDrop(path: string): Promise<Segment | null> {
  try {
    return Segment.open(path);
  } catch (error) {
    if (error instanceof SyntaxError || error instanceof RangeError) await rm(path, { force: true }).catch(() => {});
    return null;
  }
}
