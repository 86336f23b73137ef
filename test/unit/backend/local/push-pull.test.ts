import {
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { FACTS_FILE } from "../../../../src/artifact/file-names.js";
import { locationOf } from "../../../../src/remote/storage/location.js";
import {
  checkSnapshot,
  InvalidArgumentError,
  pull,
  pullAll,
  push,
  Snapshot,
  SnapshotIntegrityError,
} from "../../../../src/sdk/index.js";
import { anyLayout, diskOf, flipBit, KiB, makeSnapshot, MiB, noise, sha256File } from "../../../support/disks.js";
import { useFakeBuilder, shell, writeProfile } from "../../../support/fake-builder.js";
import { currentHome, fixture, tempDir, useHome } from "../../../support/home.js";
import { layered } from "../../../support/layered.js";
import { cli, cliJson, must } from "../../../support/process.js";
import {
  expectSame,
  filesUnder,
  flipped,
  folderRemote,
  makeChain,
  packKeys,
  testRemote,
} from "../../../support/remotes.js";
import { decompress } from "../../../support/zstd.js";

describe("a folder", () => {
  testRemote(folderRemote);
});

test("a remote of layout 2 gives each generation of snapshot, and their image", async () => {
  const pulled = await pullAll(fixture("remote-v2"));
  expect(pulled.map(({ target, result }) => [target, result?.digest.slice(7, 19)])).toMatchInlineSnapshot(`
    [
      [
        "base",
        "e728d968dbf0",
      ],
      [
        "volumes",
        "9e3ba4abeae4",
      ],
      [
        "app",
        "66be18ccc2db",
      ],
    ]
  `);
  expect(await checkSnapshot("app")).toMatchObject({ status: "verified", missing: [] });
});

test("disks of any shape come back from one remote", async () => {
  const { url } = folderRemote();
  let count = 0;
  const property = fc.asyncProperty(anyLayout, async (layout) => {
    const snapshot = await makeSnapshot(`disk${count++}`, layout);
    await push(snapshot, url);
    // Every other pull has an earlier disk to take blocks from.
    if (count % 2 === 0) useHome();
    else await Snapshot.remove(snapshot.digest);
    expectSame(await pull(url, snapshot.digest), snapshot);
  });
  await fc.assert(property, { seed: 1, numRuns: 10 });
});

test("another snapshot's pack in its place is refused", async () => {
  const remote = folderRemote();
  const [one, two] = [await makeSnapshot("one"), await makeSnapshot("two")];
  for (const snapshot of [one, two]) await push(snapshot, remote.url);
  await remote.put((await packKeys(remote, one))[0], await remote.get((await packKeys(remote, two))[0]));
  useHome();
  await expect(pull(remote.url, "one")).rejects.toThrow(/does not have the recorded hash/);
});

test("a push to a folder does not build on rot that nobody has noticed", async () => {
  const remote = folderRemote();
  const [base, tip] = await makeChain(2);
  await push(base, remote.url);
  const [key] = await packKeys(remote, base);
  await remote.put(key, flipped(await remote.get(key)));
  await push(tip, remote.url);
  useHome();
  expectSame(await pull(remote.url, "link1"), tip);
});

test("a large push leaves a memo, and the next is as small and as sound whatever became of that", async () => {
  const remote = folderRemote();
  const bytes = noise(17 * MiB);
  const memo = () => {
    const cache = join(currentHome(), "msbsnap/remote-cache");
    return join(
      cache,
      filesUnder(cache).find((file) => file.endsWith("memo-v1")),
    );
  };
  const changes = [() => {}, () => {}, () => writeFileSync(memo(), flipped(readFileSync(memo())))];
  const snapshots = [];
  for (const [index, change] of changes.entries()) {
    change();
    snapshots.push(await makeSnapshot(`s${index}`, { size: 20 * MiB, writes: [{ offset: index * MiB, bytes }] }));
    const { bytesSent } = await push(snapshots[index], remote.url);
    if (index > 0) expect(bytesSent).toBeLessThan(KiB);
  }
  for (const [index, snapshot] of snapshots.entries()) {
    useHome();
    expectSame(await pull(remote.url, `s${index}`), snapshot);
  }
});

test("the cache of a remote goes once that has not been used for long, and not while it is", async () => {
  const [used, abandoned] = [folderRemote(), folderRemote()];
  const [base] = await makeChain(1);
  const caches = join(currentHome(), "msbsnap/remote-cache");
  await push(base, used.url);
  const kept = readdirSync(caches);
  await push(base, abandoned.url);
  expect(readdirSync(caches)).toHaveLength(2);
  for (const name of readdirSync(caches)) utimesSync(join(caches, name), 1, 1);
  await push(base, used.url);
  expect(readdirSync(caches)).toEqual(kept);
});

test("frames whose blocks a disk repeats many times give that disk", async () => {
  const remote = folderRemote();
  const bytes = Buffer.alloc(30 * MiB, noise(5 * MiB + 12 * KiB));
  const snapshot = await makeSnapshot("copies", { size: 31 * MiB, writes: [{ offset: 8 * KiB, bytes }] });
  expect((await push(snapshot, remote.url)).bytesSent).toBeLessThan(6 * MiB);
  useHome();
  expectSame(await pull(remote.url, "copies"), snapshot);
});

test("what the home remembers of a remote is never taken for what is there", async () => {
  const remote = folderRemote();
  const [base, middle, tip] = await makeChain(3);
  await push(base, remote.url);
  await remote.remove((await packKeys(remote, base))[0]);
  expect((await push(middle, remote.url)).sent).toBe("whole");
  const cache = join(currentHome(), "msbsnap/remote-cache");
  for (const file of filesUnder(cache)) truncateSync(join(cache, file), 100);
  expect((await push(tip, remote.url)).bytesSent).toBeLessThan(5 * KiB);
  useHome();
  expectSame(await pull(remote.url, "link2"), tip);
});

test("a snapshot of msb 0.7 travels as it is, with its volume and its labels, which its own digest does not cover", async () => {
  const { url } = folderRemote();
  const { path, descriptor } = await layered("app", {
    volume: [noise(5000), Buffer.alloc(0)],
    fields: { labels: [["k", "v"]] },
  });
  const { digest, archiveDigest } = await push(path, url);
  expect(digest).toBe(descriptor.digest);
  await expect(pull(url, "app", { expect: digest })).rejects.toMatchObject({ code: "unrecorded" });
  const pulled = await pull(url, "app", { expect: archiveDigest, group: "team" });
  expect(pulled.name).toBe("team:app");
  for (const file of filesUnder(path))
    expect(readFileSync(join(pulled.path, file)).equals(readFileSync(join(path, file)))).toBe(true);

  writeFileSync(join(path, "metadata.json"), readFileSync(join(path, "metadata.json"), "utf8").replace('"v"', '"w"'));
  await push(path, url);
  await expect(pull(url, "app", { expect: archiveDigest })).rejects.toMatchObject({ code: "snapshot_integrity" });
  useHome();
  expect((await pull(url, "app")).labels).toEqual([["k", "w"]]);
});

test("a pull writes the generation that is asked for", async () => {
  const { url } = folderRemote();
  await push(await makeSnapshot("base"), url);
  useHome();
  expect((await cliJson(["pull", url, "base", "--msb", "0.7"])).generation).toBe("0.7");
  expect((await pull(url, "base", { msb: "0.7" })).notes.at(-1)).toBe("base was here already");
});

test("the commands take several snapshots, and go on after one that fails", async () => {
  const { url } = folderRemote();
  const chain = await makeChain(2);
  expect(await cli(["push", "link0", "link1", url, "-q"])).toMatchObject({ status: 0, stdout: "", stderr: "" });
  for (const args of [
    ["push", "link0"],
    ["push", "link0", "link1", url, "--name", "x"],
    ["pull", url],
    ["pull", url, "link0", "--all"],
  ])
    expect((await cli(args)).status).toBe(2);
  useHome();
  await makeSnapshot("link0");
  const { status, stdout } = await cli(["pull", url, "--all", "--json"]);
  expect([status, JSON.parse(stdout)]).toMatchObject([
    1,
    [
      { target: "link0", error: { code: "snapshot_already_exists" } },
      { target: "link1", digest: chain[1].digest },
    ],
  ]);
});

test("a damaged name is replaced only when that is asked for", async () => {
  const remote = folderRemote();
  await push(await makeSnapshot("base"), remote.url);
  await remote.put("names/base.json", "{");
  await expect(push("base", remote.url)).rejects.toThrow(/base.json is damaged.*resend/);
  await push("base", remote.url, { resend: true });
  expect((await pull(remote.url, "base")).name).toBe("base");
});

test("a pull takes nothing damaged from a snapshot here", async () => {
  const { url } = folderRemote();
  const [base, tip] = await makeChain(2);
  for (const link of [base, tip]) await push(link, url);
  useHome();
  flipBit(diskOf(await pull(url, base.name)));
  expectSame(await pull(url, tip.name), tip);
});

test("with no recorded hash, neither of two different disks replaces the other unasked", async () => {
  const { url } = folderRemote();
  const [base] = await makeChain(1, { integrity: false });
  await push(base, url);
  // As msb leaves it, with no root beside the descriptor.
  rmSync(join(base.path, FACTS_FILE));
  flipBit(diskOf(base));
  await expect(push(base, url, { resend: true })).rejects.toThrow(SnapshotIntegrityError);
  await expect(pull(url, base.name)).rejects.toThrow(/another disk.*force/);
  await pull(url, base.name, { force: true });
  expect((await push(base, url)).sent).toBe("nothing");
});

test.for(["0.6.6-integrity.tar.zst", "0.7.2-two-layers.msb", "0.7.2-volumes.msb"])(
  "a snapshot that came from %s goes there and back",
  async (archive) => {
    const { url } = folderRemote();
    const loaded = await Snapshot.load(fixture(archive));
    const { digest } = await push(loaded, url);
    useHome();
    const pulled = await pull(url, digest);
    const contents = ({ path }) =>
      filesUnder(path).flatMap((file) => (file.startsWith(".") ? [] : [file, sha256File(join(path, file))]));
    expect([pulled.digest, contents(pulled)]).toEqual([loaded.digest, contents(loaded)]);
  },
);

test("a snapshot that is still in an older format is converted on the way, the same each time", async () => {
  const { url } = folderRemote();
  const folder = tempDir();
  await must("tar", ["-xf", "-", "-C", folder], {
    input: decompress(readFileSync(fixture("0.6.6-integrity.tar.zst"))),
  });
  const path = join(folder, readdirSync(folder)[0]);
  const { digest, notes } = await push(path, url, { name: "old" });
  expect(notes[0]).toMatch(/converted from the legacy format/);
  expect(await push(path, url, { name: "old" })).toMatchObject({ digest, sent: "nothing" });
  expect((await pull(url, "old")).digest).toBe(digest);
});

test("only its owner can read a folder remote", async () => {
  const remote = folderRemote();
  await push(await makeSnapshot("base"), remote.url);
  for (const path of ["", ...(await remote.keys())]) expect(statSync(join(remote.url, path)).mode & 0o077).toBe(0);
});

test("a folder that is absent or unreadable is not an absent snapshot", async () => {
  const { url } = folderRemote();
  await expect(pull(url, "base")).rejects.toMatchObject({ code: "file_not_found" });
  mkdirSync(url);
  await expect(pull(url, "base")).rejects.toMatchObject({ code: "snapshot_not_found" });
  writeFileSync(join(url, "names"), "");
  await expect(pull(url, "base")).rejects.toMatchObject({ code: "storage" });
});

test("bad names and remotes change nothing, and a password is not repeated", async () => {
  const remote = folderRemote();
  const base = await makeSnapshot("base");
  await expect(push(base, remote.url, { name: "../up" })).rejects.toThrow(InvalidArgumentError);
  await expect(pull(remote.url, "../up")).rejects.toThrow(InvalidArgumentError);
  await expect(push(base, diskOf(base))).rejects.toThrow(/is a file/);
  expect(await remote.keys()).toEqual([]);
  for (const url of [
    "",
    "s3://",
    "s3:/b",
    "s3://id:hunter2@bucket/x",
    "https://me:hunter2@host/x",
    "me@host:dir",
    "s3://bucket/../x",
  ]) {
    expect(() => locationOf(url)).toThrow(InvalidArgumentError);
    expect(() => locationOf(url)).not.toThrow(/hunter2/);
  }
});

test("a remote has one spelling", () => {
  const folders = fc.array(fc.stringMatching(/^[\w %é+:]{1,6}$/));
  const property = fc.property(folders, fc.constantFrom("/", "//"), fc.boolean(), (names, slash, trailing) => {
    const location = locationOf(["S3://bucket", ...names].join(slash) + (trailing ? "/" : ""));
    expect(location).toBe(["s3://bucket", ...names].join("/"));
  });
  fc.assert(property, { seed: 1 });
});

test("neither client is loaded by someone who uses neither", async () => {
  useFakeBuilder();
  const spy = join(currentHome(), "spy.cjs");
  writeFileSync(spy, 'process.on("exit", () => console.error(Object.keys(require.cache).join(" ")));');
  const loadedBy = async (args, env = {}) => {
    const { stderr, status } = await cli(args, { env: { NODE_OPTIONS: `--require ${spy}`, ...env } });
    return { status, clients: ["@aws-sdk", "@redis"].filter((name) => stderr.includes(`node_modules/${name}`)) };
  };
  const [{ url }, file] = [folderRemote(), writeProfile({ postinstall: [shell("true")] })];
  await makeSnapshot("base");
  for (const args of [
    ["push", "base", url],
    ["pull", url, "base"],
    ["ensure", file],
  ])
    expect(await loadedBy(args)).toEqual({ status: 0, clients: [] });
  expect(await loadedBy(["ensure", file], { REDIS_URL: "wrong" })).toEqual({ status: 0, clients: [] });
  expect(await loadedBy(["ensure", file, "--remote", url], { REDIS_URL: "wrong" })).toEqual({
    status: 1,
    clients: ["@redis"],
  });
});
