// What every kind of remote has to do. The unit tests run it on a folder, and the system tests on S3.
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { pull, push, Snapshot, SnapshotIntegrityError } from "../../src/sdk/index.js";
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

export const filesUnder = (dir: string) =>
  (existsSync(dir) ? readdirSync(dir, { recursive: true }).map(String) : [])
    .filter((name) => statSync(join(dir, name)).isFile())
    .toSorted();

export function folderRemote(url = join(tempDir(), "my remote")): TestRemote {
  return {
    url,
    keys: async () => filesUnder(url),
    get: async (key) => readFileSync(join(url, key)),
    put: async (key, content) => writeFileSync(join(url, key), content),
    remove: async (key) => rmSync(join(url, key)),
  };
}

export const snapshotFiles = (home = currentHome()) => filesUnder(join(home, "snapshots"));
export const recordKey = ({ digest }) => `snapshots/${digest.slice("sha256:".length)}.json`;
export const archiveKey = async (remote: TestRemote, snapshot) =>
  JSON.parse(String(await remote.get(recordKey(snapshot)))).archive;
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
  const archives = async () => (await remote.keys()).filter((key) => key.startsWith("archives/"));
  const withImage = (name) =>
    Snapshot.builder(name)
      .fromDisk(makeDisk(smallLayout(name)), FAKE_IMAGE)
      .recordIntegrity()
      .create();

  test("a snapshot comes back by name, by digest and by prefix, and its archive is an ordinary one", async () => {
    const base = await makeSnapshot("base", noisy(12 * MiB));
    const pushed = await push("base", url);
    const archive = await remote.get(await archiveKey(remote, base));
    expect(pushed).toMatchObject({ digest: base.digest, name: "base", sent: "whole", bytesSent: archive.length });
    for (const reference of ["base", base.digest, base.digest.slice(7, 15)]) {
      useHome();
      const pulled = await pull(url, reference);
      expectSame(pulled, base);
      expect(pulled.name).toBe("base");
    }
    useHome();
    writeFileSync(join(currentHome(), "copy"), archive);
    expectSame(await Snapshot.load(join(currentHome(), "copy")), base);
  });

  test("what is there already is not sent or fetched again", async () => {
    const base = await makeSnapshot("base");
    await push(base, url);
    expect(await push(base, url)).toMatchObject({ sent: "nothing", bytesSent: 0 });
    expect(await push(base, url, { name: "alias" })).toMatchObject({ sent: "nothing", name: "alias" });
    await remote.remove((await archives())[0]);
    expect(await pull(url, "base")).toMatchObject({
      path: base.path,
      notes: expect.arrayContaining(["base was here already"]),
    });
  });

  test("the image is stored once, and goes only to a home that lacks it", async () => {
    cacheFakeImage();
    const cache = filesUnder(join(currentHome(), "cache"));
    await push(await withImage("bare"), url, { image: false });
    expect(await archives()).toHaveLength(1);
    for (const name of ["one", "two"]) await push(await withImage(name), url);
    expect(await archives()).toHaveLength(4);

    useHome();
    await pull(url, "bare", { image: false });
    expect(filesUnder(join(currentHome(), "cache"))).toEqual([]);
    await pull(url, "two");
    expect(filesUnder(join(currentHome(), "cache"))).toEqual(expect.arrayContaining(cache));
    await remote.remove((await archives()).find((key) => key.includes("image-")));
    expect((await pull(url, "one")).notes).toEqual([]);
    useHome();
    await expect(pull(url, "one")).rejects.toThrow(/image-.* is missing/);
    expect(snapshotFiles()).toEqual([]);
  });

  test("a long chain goes as deltas, and each link pulls into an empty home through at most three", async () => {
    const chain = await makeChain(6);
    const results = [];
    for (const link of chain) results.push(await push(link, url));
    expect(results.map(({ base }) => chain.findIndex(({ digest }) => digest === base))).toEqual([-1, 0, 1, 2, 2, 2]);
    expect(results[5].bytesSent).toBeLessThan(results[0].bytesSent / 4);
    for (const [index, link] of chain.entries()) {
      useHome();
      expectSame(await pull(url, link.name), link);
      expect(await Snapshot.list()).toHaveLength(Math.min(index, 3) + 1);
    }
  });

  test("a pull fetches only the delta if its base is here, and ancestors take no names", async () => {
    const [base, middle, tip] = await makeChain(3);
    for (const link of [base, middle, tip]) await push(link, url);
    useHome();
    const mine = await makeSnapshot("link0");
    await pull(url, "link1");
    expect((await Snapshot.get("link0")).digest).toBe(mine.digest);
    for (const link of [base, middle]) await remote.remove(await archiveKey(remote, link));
    expectSame(await pull(url, "link2"), tip);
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
    await expect(pull(url, first.digest)).rejects.toThrow(/--name.*--force/);
    expectSame(await pull(url, first.digest, { name: "old" }), first);
    expect(await pull(url, "app", { name: "old", force: true })).toMatchObject({ name: "old", digest: second.digest });
  });

  test("of pushes that race, one snapshot gets the name and one archive stays for each", async () => {
    const rivals = [await makeSnapshot("a"), await makeSnapshot("b")];
    const results = await Promise.allSettled([0, 1, 0, 1].map((index) => push(rivals[index], url, { name: "app" })));
    useHome();
    const { digest } = await pull(url, "app");
    const outcomes = rivals.map((rival) => (rival.digest === digest ? digest : "snapshot_already_exists"));
    expect(results.map((result) => result.value?.digest ?? result.reason.code)).toEqual([...outcomes, ...outcomes]);
    const records = (await remote.keys()).filter((key) => key.startsWith("snapshots/"));
    expect(await archives()).toHaveLength(records.length);
  });

  const flipped = (bytes: Buffer) =>
    Buffer.from(bytes).fill(bytes[bytes.length >> 1] ^ 1, bytes.length >> 1, (bytes.length >> 1) + 1);
  test.for([
    ["a flipped bit", true, async (key) => remote.put(key, flipped(await remote.get(key)))],
    ["a short archive", false, async (key) => remote.put(key, (await remote.get(key)).subarray(0, 999))],
    ["a missing archive", false, (key) => remote.remove(key)],
    ["a missing record", false, (_, base) => remote.remove(recordKey(base))],
    ["an empty record", false, (_, base) => remote.put(recordKey(base), "")],
  ])("%s in a base is damage, installs nothing, and is repaired by a push", async ([, resend, damage]) => {
    const [base, tip] = await makeChain(2);
    for (const link of [base, tip]) await push(link, url);
    await damage(await archiveKey(remote, base), base);
    useHome();
    for (const name of ["link0", "link1"]) await expect(pull(url, name)).rejects.toThrow(SnapshotIntegrityError);
    expect(snapshotFiles()).toEqual([]);
    expect(await push(tip, url, { resend })).toMatchObject({ sent: "whole" });
    expect((await archives()).filter((key) => key.includes(tip.digest.slice(7)))).toHaveLength(1);
    expectSame(await pull(url, "link1"), tip);
  });

  test("a damaged snapshot is not pushed, and a pull repairs it", async () => {
    const base = await makeSnapshot("base", noisy(12 * MiB));
    flipBit(diskOf(base));
    await expect(push(base, url)).rejects.toThrow(SnapshotIntegrityError);
    expect(await remote.keys()).toEqual([]);
    flipBit(diskOf(base));
    await push(base, url);
    flipBit(diskOf(base));
    await pull(url, "base");
    expect((await base.verify()).upper.kind).toBe("verified");
  });

  test("a transfer that is aborted leaves nothing", async () => {
    const base = await makeSnapshot("base", noisy(40 * MiB));
    const stoppedIn = (phase) => {
      const stop = new AbortController();
      return {
        signal: stop.signal,
        onProgress: (at) => at.phase === phase && at.done > 20 * MiB && stop.abort("enough"),
      };
    };
    await expect(push(base, url, stoppedIn("saving"))).rejects.toBe("enough");
    expect(await remote.keys()).toEqual([]);
    await push(base, url);
    useHome();
    await expect(pull(url, "base", stoppedIn("loading"))).rejects.toBe("enough");
    expect(snapshotFiles()).toEqual([]);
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
