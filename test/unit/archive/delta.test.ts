import { cpSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { copiedFrom } from "../../../src/archive/delta/copies.js";
import { BaseSearch } from "../../../src/archive/delta/search.js";
import { withinRunLimit } from "../../../src/archive/writer.js";
import { subtract } from "../../../src/disk/extents.js";
import { withSources } from "../../../src/disk/source-file.js";
import { checkSnapshot, Snapshot, SnapshotIntegrityError, SnapshotNotFoundError } from "../../../src/sdk/index.js";
import {
  allocated,
  anyLayout,
  diskOf,
  flipBit,
  GiB,
  KiB,
  makeDisk,
  makeSnapshot,
  MiB,
  noise,
  PINNED_IMAGE,
  sha256File,
  smallLayout,
} from "../../support/disks.js";
import { currentHome, fixture, tempDir, useHome } from "../../support/home.js";
import { must } from "../../support/process.js";

const baseLayout = { size: GiB, writes: [{ offset: 0, bytes: noise(40 * MiB) }] };

/** Saves both, then moves to a new home that has only the base. */
async function shipped(base: Snapshot, head: Snapshot, options = {}) {
  const delta = join(tempDir(), "delta.tar.zst");
  await head.saveTo(delta, { since: base, ...options });
  cpSync(base.path, join(useHome(), "snapshots/base"), { recursive: true });
  return delta;
}

test("2 MB of new data costs under 2.5 MB, and blocks that became zero become holes", async () => {
  const base = await makeSnapshot("base", baseLayout);
  const writes = [
    ...baseLayout.writes,
    { offset: 8 * MiB, bytes: Buffer.alloc(20 * MiB) },
    { offset: 500 * MiB, bytes: noise(2e6, 2) },
  ];
  const head = await makeSnapshot("head", { size: GiB, writes });
  const delta = await shipped(base, head);
  expect(statSync(delta).size).toBeLessThan(2.1e6);
  expect((await checkSnapshot(delta)).status).toBe("verified");
  const loaded = await Snapshot.load(delta);
  expect(loaded).toMatchObject({ name: "head", digest: head.digest });
  expect(allocated(diskOf(loaded))).toBeLessThan(23 * MiB);
  await Snapshot.remove("base");
  expect((await (await loaded.open()).verify()).upper.kind).toBe("verified");
});

test("any disk is rebuilt from any base, with or without a recorded hash", async () => {
  await fc.assert(
    fc.asyncProperty(anyLayout, anyLayout, async (first, second) => {
      useHome();
      const base = await makeSnapshot("base", first);
      const source = makeDisk({ size: second.size, writes: [...first.writes.slice(1), ...second.writes.slice(0, 3)] });
      const head = await Snapshot.builder("head").fromDisk(source, PINNED_IMAGE).create();
      const loaded = await Snapshot.load(await shipped(base, head));
      expect(readFileSync(diskOf(loaded)).equals(readFileSync(source))).toBe(true);
    }),
    { seed: 2, numRuns: 25 },
  );
});

test("blocks are found wherever they have moved to, and one pair of snapshots gives one delta", async () => {
  const files = Array.from({ length: 300 }, (_, index) => noise(4 * KiB * (1 + (index % 9)), index));
  const laidOut = (order: Buffer[], gap: number) => ({
    size: 16 * MiB + 1,
    writes: order.map((bytes, index) => ({ offset: index * gap, bytes })),
  });
  const base = await makeSnapshot("base", laidOut(files, 40 * KiB));
  const head = await makeSnapshot("head", laidOut([...files.toReversed(), files[7], noise(8 * KiB, "new")], 48 * KiB));
  const again = join(tempDir(), "again.tar.zst");
  await head.saveTo(again, { since: base });
  const delta = await shipped(base, head);
  expect(statSync(delta).size).toBeLessThan(12 * KiB);
  expect(sha256File(again)).toBe(sha256File(delta));
  expect(sha256File(diskOf(await Snapshot.load(delta)))).toBe(sha256File(diskOf(head)));
});

test("past the limit on copies, the shortest are stored", async () => {
  const bytes = noise(64 * KiB);
  const parts = [1, 3, 1, 2, 1].map((blocks, index) => ({
    offset: index * MiB,
    bytes: bytes.subarray(0, blocks * 4096),
  }));
  const paths = [[{ offset: 0, bytes }], parts].map((writes) => makeDisk({ size: 8 * MiB, writes }));
  await withSources(async (sources) => {
    const [base, disk] = await Promise.all(paths.map((path) => sources.open(path, undefined)));
    const { copies, map } = await (await BaseSearch.in([base], {}))[0].deltaOf(disk, 3);
    expect(copiedFrom(base, "copies", copies, disk.size).pieces.map(({ offset }) => offset / MiB)).toEqual([0, 1, 3]);
    expect(map).toEqual([2, 4].map((at) => ({ offset: at * MiB, length: 4096 })));
  });
});

test.each([
  ["broken", 0, "copies is not valid"],
  ["changed", 3, "copies does not have the hash"],
])("a %s list of copies is damage to the delta, not to its base", async (_, at, message) => {
  const base = await makeSnapshot("base", smallLayout(1));
  const delta = await shipped(base, await makeSnapshot("head", smallLayout(1)), { plainTar: true });
  flipBit(delta, readFileSync(delta).indexOf("/copies") - "deltas/".length - 64 + 512 + at);
  await expect(Snapshot.load(delta)).rejects.toThrow(message);
});

test.each(["0.6", "0.7"])("layers of msb 0.7 travel as they are, against a base that is kept as %s", async (msb) => {
  const base = await Snapshot.load(fixture("0.7.2-two-layers.msb"), undefined, { msb: "0.7" });
  const [delta, whole] = ["delta", "whole"].map((name) => join(tempDir(), `${name}.tar`));
  await (await base.open()).saveTo(delta, { since: base });
  await (await base.open()).saveTo(whole);
  expect(statSync(delta).size).toBeLessThan(statSync(whole).size);
  useHome();
  await Snapshot.load(whole, undefined, { msb });
  const loaded = await Snapshot.load(delta, tempDir(), { msb: "0.7" });
  const layersOf = ({ path }) => readdirSync(join(path, "layers")).map((name) => join(path, "layers", name));
  expect(loaded.digest).toBe(base.digest);
  expect(layersOf(loaded)).toHaveLength(2);
  for (const [index, layer] of layersOf(loaded).entries()) await must("cmp", [layer, layersOf(base)[index]]);
});

test("with parents, it holds the snapshots between the base and the head", async () => {
  const base = await makeSnapshot("base");
  const middle = await makeSnapshot("middle", undefined, (builder) => builder.parent(base));
  const head = await makeSnapshot("head", undefined, (builder) => builder.parent(middle));
  await Snapshot.load(await shipped(base, head, { withParents: true }));
  expect((await Snapshot.list()).map((handle) => handle.digest)).toEqual([head.digest, middle.digest, base.digest]);
});

test("a missing or altered base is named, and nothing is installed", async () => {
  const base = await makeSnapshot("base", baseLayout);
  const head = await Snapshot.builder("head")
    .fromDisk(
      makeDisk({ size: GiB, writes: [...baseLayout.writes, { offset: 0, bytes: noise(KiB, 3) }] }),
      PINNED_IMAGE,
    )
    .create();
  const delta = await shipped(base, head);
  flipBit(join(currentHome(), "snapshots/base/upper.ext4"), 9 * MiB);
  await expect(Snapshot.load(delta, undefined, { verify: false })).rejects.toThrow(/base sha256:\w+ has been altered/);
  await Snapshot.remove("base");
  await expect(Snapshot.load(delta)).rejects.toThrow(SnapshotNotFoundError);
  await expect(Snapshot.load(delta)).rejects.toThrow(base.digest);
  expect(await Snapshot.list()).toEqual([]);
});

test("no delta is taken against a damaged base", async () => {
  const [base, head] = [await makeSnapshot("base"), await makeSnapshot("head")];
  flipBit(diskOf(base));
  await expect(head.saveTo(join(tempDir(), "d.tar"), { since: "base" })).rejects.toThrow(SnapshotIntegrityError);
});

test.each([1, 2])("a stored delta of version %i loads", async (version) => {
  await Snapshot.load(fixture("0.6.18-clean.tar.zst"));
  const loaded = await Snapshot.load(fixture(`delta-v${version}.tar.zst`));
  expect(loaded.digest).toBe("sha256:17635dc295aa0eebaa746fae0147c77ea001c823939a28778c3d33afa31b534f");
  expect((await (await loaded.open()).verify()).upper.kind).toBe("verified");
});

test("a map with too many runs is bridged across its smallest holes", () => {
  const map = [0, 2, 4, 100, 102, 1000].map((block) => ({ offset: block * 4096, length: 4096 }));
  const bridged = withinRunLimit(map, 3);
  expect(bridged.map(({ offset, length }) => [offset / 4096, length / 4096])).toEqual([
    [0, 5],
    [100, 3],
    [1000, 1],
  ]);
  expect(subtract(map, bridged)).toEqual([]);
});

test("a stored origin file of version 1 still gives a snapshot its former identity", async () => {
  const snapshot = await makeSnapshot("converted");
  rmSync(join(snapshot.path, ".msbsnap-facts.json"));
  cpSync(fixture("origin-v1.json"), join(snapshot.path, ".msbsnap-origin.json"));
  expect((await Snapshot.get("snap_000000000000000000000000000000b1")).digest).toBe(snapshot.digest);
});
