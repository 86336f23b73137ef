import { statSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { sha256Of } from "../../../src/artifact/digest.js";
import { hashesFrom } from "../../../src/pipeline/blocks/hash.js";
import { Runs } from "../../../src/pipeline/blocks/runs.js";
import { BlockIndex } from "../../../src/remote/block-index/block-index.js";
import { encodeHead, parseHead } from "../../../src/remote/packs/format.js";
import { PackList, Usage } from "../../../src/remote/places.js";
import { push } from "../../../src/sdk/index.js";
import { makeSnapshot, noise } from "../../support/disks.js";
import { tempDir } from "../../support/home.js";
import { blocksOf, filesUnder, flipped, folderRemote, layoutOf, packKeys } from "../../support/remotes.js";
import { decompress } from "../../support/zstd.js";

const KEY = "ab".repeat(32);

test("a pack's head gives its frames back, and nothing once a bit of it has flipped", () => {
  const frame = fc.record({
    blocks: fc.integer({ min: 1, max: 1024 }),
    length: fc.nat(4 << 20),
    check: fc.stringMatching(/^[\w-]{16}$/),
  });
  const property = fc.property(fc.array(frame, { maxLength: 64 }), fc.nat(), (frames, at) => {
    const hashes = Buffer.alloc(12 * frames.reduce((sum, { blocks }) => sum + blocks, 0));
    const head = encodeHead(KEY, frames, hashes);
    const size = frames.reduce((sum, { length }) => sum + length, head.length + hashes.length);
    expect(parseHead(head, size)).toMatchObject({ blockKey: KEY, frames: frames.map((each) => ({ ...each })) });
    expect(() => parseHead(head, size + 1)).toThrow(RangeError);
    const parse = () => parseHead(flipped(head, at % head.length), size);
    // Without its signature and version it is no pack at all.
    if (at % head.length >= 8 && at % head.length < 22) expect(parse()).toBeNull();
    else expect(parse).toThrow(RangeError);
  });
  fc.assert(property, { seed: 1 });
});

test("any zstd decoder gives a pack's blocks", async () => {
  const [remote, blocks] = [folderRemote(), blocksOf("plain", 5)];
  const snapshot = await makeSnapshot("plain", layoutOf(blocks));
  await push(snapshot, remote.url);
  expect(decompress(await remote.get((await packKeys(remote, snapshot))[0])).equals(Buffer.concat(blocks))).toBe(true);
});

test("the index finds each block of a usable pack, stays in few files, and forgets packs that are gone", async () => {
  const folder = tempDir();
  // The first is too large to be read whole.
  const packs = [300_000, ...Array.from({ length: 40 }, (_, index) => 37 * (index % 7))].map((blocks, index) => ({
    pack: { digest: sha256Of(String(index)), size: 1, blocks },
    hashes: hashesFrom(noise(12 * blocks, index)),
  }));
  for (const { pack, hashes } of packs) {
    const index = await BlockIndex.open(
      folder,
      KEY,
      () => true,
      () => false,
    );
    index.place(hashes, 0, new Runs());
    index.addPack(pack);
    await index.save();
    index.close();
  }
  expect(filesUnder(folder).length).toBeLessThan(8);

  const barred = packs[3].pack.digest;
  const index = await BlockIndex.open(
    folder,
    KEY,
    ({ digest }) => digest !== barred,
    () => false,
  );
  for (const { pack, hashes } of packs) {
    const blocks = Array.from({ length: Math.min(pack.blocks, 999) }, (_, count) =>
      count % 3 ? count : pack.blocks - 1 - count,
    );
    const found = blocks
      .map((block) => index.find(hashes, block))
      .map((place) => (place < 0 ? null : index.places.locate(place)));
    expect(found.map((each) => each && [each.pack.digest, each.first])).toEqual(
      blocks.map((block) => (pack.digest === barred ? null : [pack.digest, block])),
    );
  }
  expect(index.find(hashesFrom(noise(12, "other")), 0)).toBe(-1);
  index.close();

  (
    await BlockIndex.open(
      folder,
      KEY,
      () => true,
      ({ blocks }) => blocks > 1000,
    )
  ).close();
  expect(filesUnder(folder).reduce((sum, file) => sum + statSync(join(folder, file)).size, 0)).toBeLessThan(200_000);
});

test("the places of a disk's blocks give it back, from usable packs or as new, and no block is new twice", async () => {
  const all = hashesFrom(noise(12 * 900));
  const hashesOf = (ids: number[]) => Uint32Array.from(ids.flatMap((id) => [...all.subarray(3 * id, 3 * id + 3)]));
  // Long enough to pass the end of a pack, and of a page of the index.
  const stretches = fc.array(fc.tuple(fc.nat(500), fc.constantFrom(1, 1, 2, 9, 400)), {
    maxLength: 300,
    size: "medium",
  });
  const packs = [0, 1, 2].map((index) => ({ digest: sha256Of(String(index)), size: 1, blocks: 270 }));
  const folder = tempDir();
  const open = (barred?: number) =>
    BlockIndex.open(
      folder,
      KEY,
      ({ digest }) => digest !== packs[barred]?.digest,
      () => false,
    );
  const stored = Array.from({ length: 810 }, (_, id) => id);
  const first = await open();
  first.place(hashesOf(stored), 0, new Runs());
  for (const pack of packs) first.addPack(pack);
  await first.save();
  first.close();

  const property = fc.asyncProperty(stretches, fc.nat(3), async (list, barred) => {
    const disk = list.flatMap(([from, count]) => Array.from({ length: count }, (_, index) => from + index));
    const [index, runs] = [await open(barred), new Runs()];
    const added = index
      .place(hashesOf(disk), 0, runs)
      .flatMap(({ offset, length }) => disk.slice(offset, offset + length));
    index.close();
    expect(added).toEqual([...new Set(disk)].filter((id) => id >= 810 || Math.floor(id / 270) === barred));
    const places = [...stored, ...added];
    expect([...runs].flatMap(({ place, count }) => places.slice(place, place + count))).toEqual(disk);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

test("usage counts each block of a pack once, however its runs overlap", () => {
  const pack = { digest: sha256Of(""), size: 700, blocks: 70 };
  const property = fc.property(fc.array(fc.tuple(fc.nat(39), fc.integer({ min: 1, max: 31 }))), (list) => {
    const [runs, usage] = [new Runs(), new Usage()];
    list.forEach(([first, count], index) => runs.append(100 * index, count, first));
    const blocksIn = (ranges) =>
      [...ranges].flatMap(([first, count]) => Array.from({ length: count }, (_, at) => first + at));
    const used = [...new Set(blocksIn(list))].toSorted((a, b) => a - b);
    expect(usage.add([{ runs, places: new PackList([pack]) }])).toBe(10 * used.length);
    expect([usage.countIn(pack), blocksIn(usage.runsIn(pack, 0, 70))]).toEqual([used.length, used]);
  });
  fc.assert(property, { seed: 1 });
});
