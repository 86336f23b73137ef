// What every kind of remote has to do. The unit tests run it on a folder, and the system tests on S3.
import { existsSync, readdirSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import {
  listRemote,
  pull,
  pullAll,
  pullSnapshots,
  push,
  pushSnapshots,
  Snapshot,
  SnapshotIntegrityError,
} from "../../src/sdk/index.js";
import {
  diskOf,
  flipBit,
  KiB,
  makeDisk,
  makeSnapshot,
  MiB,
  noise,
  PINNED_IMAGE,
  sha256File,
  smallLayout,
} from "./disks.js";
import { cacheFakeImage, FAKE_IMAGE } from "./fake-builder.js";
import { currentHome, fixture, tempDir, useHome } from "./home.js";
import { cli, cliJson } from "./process.js";

export interface TestRemote {
  url: string;
  keys(): Promise<string[]>;
  get(key: string): Promise<Buffer>;
  put(key: string, content: Buffer | string): Promise<unknown>;
  remove(key: string): Promise<unknown>;
}

/** Makes the randomised runs on remotes so many times as long. */
export const SCALE = Number(process.env.MSBSNAP_TEST_REMOTE_SCALE ?? 1);

export const filesUnder = (dir: string) =>
  (existsSync(dir) ? readdirSync(dir, { recursive: true }).map(String) : [])
    .filter((name) => statSync(join(dir, name)).isFile())
    .toSorted();

export function folderRemote(url = join(tempDir(), "my remote")): TestRemote {
  return {
    url,
    keys: async () => filesUnder(url),
    get: async (key) => readFileSync(join(url, key)),
    put: async (key, content) => (
      mkdirSync(dirname(join(url, key)), { recursive: true }),
      writeFileSync(join(url, key), content)
    ),
    remove: async (key) => rmSync(join(url, key)),
  };
}

export const snapshotFiles = (home = currentHome()) => filesUnder(join(home, "snapshots"));
export const recordKey = ({ digest }) => `records/${digest.slice("sha256:".length)}.json`;
export const blobKeyOf = ({ digest }) => `blobs/${digest.slice("sha256:".length)}`;
export const recordIn = async (remote: TestRemote, snapshot) =>
  JSON.parse(String(await remote.get(recordKey(snapshot))));
export const packKeys = async (remote: TestRemote, snapshot) => (await recordIn(remote, snapshot)).packs.map(blobKeyOf);
export const keysIn = async (remote: TestRemote, folder: string) =>
  (await remote.keys()).filter((key) => key.startsWith(`${folder}/`));
export const flipped = (bytes: Buffer, at = bytes.length >> 1) => Buffer.from(bytes).fill(bytes[at] ^ 1, at, at + 1);
export const blocksOf = (seed: string, count: number) =>
  Array.from({ length: count }, (_, index) => noise(4 * KiB, `${seed} ${index}`));
/** A disk of just these blocks, after a hole. */
export const layoutOf = (blocks: Buffer[]) => ({
  size: MiB + blocks.length * 4 * KiB,
  writes: [{ offset: 512 * KiB, bytes: Buffer.concat(blocks) }],
});
export const noisy = (bytes: number) => ({ size: 2 * bytes, writes: [{ offset: 0, bytes: noise(bytes) }] });

/** Each is the one before with 4 KiB more. */
export async function makeChain(length: number, { integrity = true } = {}) {
  const chain: Snapshot[] = [];
  const layout = smallLayout();
  for (let index = 0; index < length; index++) {
    layout.writes.push({ offset: MiB + index * 8 * KiB, bytes: noise(4 * KiB, `link ${index}`) });
    const builder = Snapshot.builder(`link${index}`).fromDisk(makeDisk(layout), PINNED_IMAGE);
    if (integrity) builder.recordIntegrity();
    if (index > 0) builder.parent(chain[index - 1]);
    chain.push(await builder.create());
  }
  return chain;
}

export function expectSame(pulled, original) {
  expect([pulled.digest, sha256File(diskOf(pulled))]).toEqual([original.digest, sha256File(diskOf(original))]);
}

export function testRemote(newRemote: () => TestRemote) {
  let remote: TestRemote;
  let url: string;
  beforeEach(() => void ({ url } = remote = newRemote()));
  const withImage = (name) =>
    Snapshot.builder(name)
      .fromDisk(makeDisk(smallLayout(name)), FAKE_IMAGE)
      .recordIntegrity()
      .create();

  test("a snapshot comes back by name, by digest and by prefix", async () => {
    const base = await makeSnapshot("base", noisy(12 * MiB));
    const pushed = await push("base", url);
    const blobs = await Promise.all((await keysIn(remote, "blobs")).map(remote.get));
    expect(pushed).toMatchObject({
      digest: base.digest,
      name: "base",
      sent: "whole",
      bytesSent: Buffer.concat(blobs).length,
    });
    for (const reference of ["base", base.digest, base.digest.slice(7, 15)]) {
      useHome();
      const pulled = await pull(url, reference);
      expectSame(pulled, base);
      expect(pulled.name).toBe("base");
    }
  });

  test("what is there already is not sent or fetched again", async () => {
    const base = await makeSnapshot("base");
    await push(base, url);
    expect(await push(base, url)).toMatchObject({ sent: "nothing", bytesSent: 0 });
    expect(await push(base, url, { name: "alias" })).toMatchObject({ sent: "nothing", name: "alias" });
    for (const key of await keysIn(remote, "blobs")) await remote.remove(key);
    expect(await pull(url, "base")).toMatchObject({
      path: base.path,
      notes: expect.arrayContaining(["base was here already"]),
    });
  });

  test("a block is sent once, wherever it lies and whichever home has it", async () => {
    const blocks = blocksOf("shared", 300);
    const first = await push(await makeSnapshot("first", layoutOf([...blocks, ...blocks])), url);
    expect(first.bytesSent).toBeLessThan(1.02 * 300 * 4 * KiB);
    for (const name of ["second", "third"]) {
      const shuffled = [...blocks.toSorted((a, b) => a[0] - b[0]), noise(4 * KiB, name)];
      const other = await makeSnapshot(name, layoutOf(shuffled));
      const { sent, bytesSent } = await push(other, url);
      expect([sent, bytesSent < 6 * KiB]).toEqual(["delta", true]);
      useHome();
      expectSame(await pull(url, name), other);
    }
  });

  test("the image is stored once, and goes only to a home that lacks it", async () => {
    cacheFakeImage();
    const cache = filesUnder(join(currentHome(), "cache"));
    const [bare, one, two] = [await withImage("bare"), await withImage("one"), await withImage("two")];
    await push(bare, url, { image: false });
    for (const snapshot of [one, two]) await push(snapshot, url);
    const records = await Promise.all([bare, one, two].map((snapshot) => recordIn(remote, snapshot)));
    expect(records.map(({ image }) => image !== null)).toEqual([false, true, true]);

    useHome();
    await pull(url, "bare", { image: false });
    expect(filesUnder(join(currentHome(), "cache"))).toEqual([]);
    for (const name of ["two", "bare"]) {
      useHome();
      await pull(url, name);
      expect(filesUnder(join(currentHome(), "cache"))).toEqual(expect.arrayContaining(cache));
    }
    expect((await pull(url, "one")).notes).toEqual([]);
  });

  test("a pull fetches only what no snapshot here has", async () => {
    const blocks = blocksOf("shared", 200);
    const old = await makeSnapshot("old", layoutOf(blocks));
    const rebuilt = await makeSnapshot("rebuilt", layoutOf([noise(4 * KiB, "new"), ...blocks.toReversed()]));
    for (const snapshot of [old, rebuilt]) await push(snapshot, url);
    const [key] = await packKeys(remote, old);
    await remote.put(key, flipped(await remote.get(key)));
    useHome();
    await makeSnapshot("built-here", layoutOf([...blocks.slice(100), ...blocks.slice(0, 100)]));
    expectSame(await pull(url, "rebuilt"), rebuilt);
    useHome();
    await expect(pull(url, "rebuilt")).rejects.toThrow(/is damaged/);
  });

  test.for([
    ["is not hashed", async () => {}, false],
    ["is hashed if its map there is damaged", (old) => mapKey(old).then(rewrite(flipped)), true],
    ["is hashed if it has rotted, and gives the rest", async (old) => flipBit(diskOf(old), 512 * KiB), true],
  ] as const)("a snapshot here that the remote has too %s", async ([, damage, isHashed]) => {
    const blocks = blocksOf("shared", 1100);
    await push(await makeSnapshot("old", layoutOf(blocks)), url);
    const rebuilt = await makeSnapshot("rebuilt", layoutOf([noise(4 * KiB, "new"), ...blocks.toReversed()]));
    await push(rebuilt, url);
    useHome();
    const old = await pull(url, "old");
    // The blocks of its last frame can now come only from the home.
    await firstPack(old).then(rewrite((bytes) => flipped(bytes, bytes.length - KiB)));
    await damage(old);
    const phases = new Set();
    expectSame(await pull(url, "rebuilt", { onProgress: ({ phase }) => phases.add(phase) }), rebuilt);
    expect(phases.has("comparing")).toBe(isHashed);
  });

  test("several go at once, and all come back with their names, labels and lineage", async () => {
    const chain = await makeChain(3);
    const [labelled, nameless] = [
      await makeSnapshot("labelled", undefined, (builder) => builder.label("k", "v")),
      await makeSnapshot("nameless"),
    ];
    await push(nameless, url, { name: "labelled" });
    await expect(pushSnapshots(["link0", "absent"], url)).rejects.toMatchObject({ code: "snapshot_not_found" });
    const outcomes = await pushSnapshots(["link2", "labelled", "link0", "link1"], url);
    expect(outcomes.map(({ result, error }) => result?.sent ?? error?.code)).toEqual([
      "delta",
      "snapshot_already_exists",
      "whole",
      "delta",
    ]);
    await push(labelled, url, { force: true });

    const facts = (each) => [each.name, each.digest, each.parent, each.labels];
    useHome();
    expect((await pullAll(url)).map(({ error }) => error)).toEqual(Array(5).fill(null));
    expect((await Snapshot.list()).map((each) => facts(each.toJSON()))).toEqual((await listRemote(url)).map(facts));
    useHome();
    await makeSnapshot("link1");
    const some = await pullSnapshots(url, ["link2", "link1"]);
    expectSame(some[0].result, chain[2]);
    expect(some[1].error?.code).toBe("snapshot_already_exists");
  });

  test("a name that is taken on the remote needs force, and its old snapshot stays", async () => {
    const first = await makeSnapshot("first");
    const second = await makeSnapshot("second");
    await push(first, url, { name: "app" });
    const before = await remote.keys();
    await expect(push(second, url, { name: "app" })).rejects.toMatchObject({ code: "snapshot_already_exists" });
    expect(await remote.keys()).toEqual(before);
    await push(second, url, { name: "app", force: true });
    useHome();
    expect(await pull(url, "app")).toMatchObject({ name: "app", digest: second.digest });
    await expect(pull(url, first.digest)).rejects.toThrow(/name.*force/);
    expectSame(await pull(url, first.digest, { name: "old" }), first);
    expect(await pull(url, "app", { name: "old", force: true })).toMatchObject({ name: "old", digest: second.digest });
  });

  test("of pushes that race, one snapshot gets the name", async () => {
    const rivals = [await makeSnapshot("a"), await makeSnapshot("b")];
    const results = await Promise.allSettled([0, 1, 0, 1].map((index) => push(rivals[index], url, { name: "app" })));
    useHome();
    const { digest } = await pull(url, "app");
    const outcomes = rivals.map((rival) => (rival.digest === digest ? digest : "snapshot_already_exists"));
    expect(results.map((result) => result.value?.digest ?? result.reason.code)).toEqual([...outcomes, ...outcomes]);
  });

  const rewrite = (change: (bytes: Buffer) => Buffer) => async (key: string) =>
    remote.put(key, change(await remote.get(key)));
  const firstPack = async (snapshot) => (await packKeys(remote, snapshot))[0];
  const mapKey = async (snapshot) => blobKeyOf((await recordIn(remote, snapshot)).map);
  test.for([
    ["a flipped bit in a frame", firstPack, rewrite(flipped)],
    ["a flipped bit in a pack's head", firstPack, rewrite((bytes) => flipped(bytes, 90))],
    ["a short pack", firstPack, rewrite((bytes) => bytes.subarray(0, 999))],
    ["a missing pack", firstPack, (key) => remote.remove(key)],
    ["a flipped bit in the map", mapKey, rewrite(flipped)],
    ["a missing record", recordKey, (key) => remote.remove(key)],
    ["an empty record", recordKey, (key) => remote.put(key, "")],
    [
      "a record with another number",
      recordKey,
      rewrite((bytes) => Buffer.from(String(bytes).replace('"blocks":', '"blocks":1'))),
    ],
  ] as const)("%s is damage, installs nothing, and is mended by a plain push", async ([, keyOf, damage]) => {
    const base = await makeSnapshot("base");
    await push(base, url);
    await damage(await keyOf(base));
    useHome();
    await expect(pull(url, "base")).rejects.toThrow(SnapshotIntegrityError);
    expect(snapshotFiles()).toEqual([]);
    expect(await listRemote(url)).toMatchObject([{ name: "base", condition: "damaged" }]);
    useHome();
    await push(base.path, url);
    expect(await listRemote(url)).toMatchObject([{ name: "base", condition: "ready" }]);
    useHome();
    expectSame(await pull(url, "base"), base);
  });

  test("a damaged snapshot is not pushed, and a pull repairs it", async () => {
    const base = await makeSnapshot("base", noisy(12 * MiB));
    flipBit(diskOf(base));
    await expect(push(base, url)).rejects.toThrow(SnapshotIntegrityError);
    expect(await listRemote(url)).toEqual([]);
    flipBit(diskOf(base));
    await push(base, url);
    flipBit(diskOf(base));
    await pull(url, "base");
    expect((await base.verify()).upper.kind).toBe("verified");
  });

  test("a transfer that is aborted shows nothing, and does not start over", async () => {
    const base = await makeSnapshot("base", noisy(64 * MiB));
    const stoppedIn = (phase) => {
      const stop = new AbortController();
      return {
        signal: stop.signal,
        onProgress: (at) => at.phase === phase && at.done > 58 * MiB && stop.abort("enough"),
      };
    };
    await expect(push(base, url, stoppedIn("saving"))).rejects.toBe("enough");
    expect(await listRemote(url)).toEqual([]);
    const sent = await keysIn(remote, "blobs");
    expect((await push(base, url)).bytesSent).toBeLessThan((65 - 8 * sent.length) * MiB);

    useHome();
    await expect(pull(url, "base", stoppedIn("loading"))).rejects.toBe("enough");
    expect(snapshotFiles()).toEqual([]);
    const key = await firstPack(base);
    await remote.put(key, flipped(await remote.get(key)));
    expectSame(await pull(url, "base"), base);
    expect(filesUnder(join(currentHome(), "msbsnap/pulls/partial"))).toEqual([]);
  });

  test("the commands print the digest, and tell absence from damage", async () => {
    const { digest, name } = await Snapshot.load(fixture("0.6.18-clean.tar.zst"), undefined, { name: "real" });
    expect(await cliJson(["push", name, url])).toMatchObject({ digest, sent: "whole", base: null });
    const again = await cli(["push", name, url, "--no-image"]);
    expect(again).toMatchObject({
      stdout: `${digest}\n`,
      stderr: expect.stringMatching(/^real was on .* already\narchive digest: sha256:\w{64}\n$/),
    });
    useHome();
    expect((await cli(["pull", url, "absent"])).status).toBe(3);
    expect((await cli(["pull", url, name, "--expect", "0".repeat(64)])).status).toBe(4);
    expect((await cli(["pull", url, name])).stdout).toBe(`${digest}\n${join(currentHome(), "snapshots/real")}\n`);
  });
}
