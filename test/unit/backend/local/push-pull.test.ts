import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { FACTS_FILE } from "../../../../src/artifact/file-names.js";
import { locationOf } from "../../../../src/remote/storage/location.js";
import { partSizeFor } from "../../../../src/remote/storage/s3-upload.js";
import {
  checkSnapshot,
  InvalidArgumentError,
  pull,
  push,
  Snapshot,
  SnapshotIntegrityError,
} from "../../../../src/sdk/index.js";
import { diskOf, flipBit, GiB, makeSnapshot, MiB } from "../../../support/disks.js";
import { useFakeBuilder, shell, writeProfile } from "../../../support/fake-builder.js";
import { currentHome, fixture, tempDir, useHome } from "../../../support/home.js";
import { cli, must } from "../../../support/process.js";
import { archiveKey, expectSame, folderRemote, makeChain, recordKey, testRemote } from "../../../support/remotes.js";
import { decompress } from "../../../support/zstd.js";

describe("a folder", () => {
  testRemote(folderRemote);
});

test("a remote of layout 1 gives a delta, its base and their image", async () => {
  const pulled = await pull(fixture("remote-v1"), "app");
  expect(pulled.digest).toBe("sha256:66be18ccc2dbbb8c9b1b468baaf2392ab0eba4c8e5b102b12b6aefb8f2372849");
  expect(await checkSnapshot(pulled)).toMatchObject({ status: "verified", missing: [] });
});

test.for([
  [{ version: 2 }, "unsupported"],
  [{ archive: "archives/../../elsewhere" }, "snapshot_integrity"],
  [{ archive: "archives/another" }, "snapshot_integrity"],
  [{ base: "sha256:66be18ccc2dbbb8c9b1b468baaf2392ab0eba4c8e5b102b12b6aefb8f2372849" }, "snapshot_integrity"],
  [{ padding: "x".repeat(MiB) }, "snapshot_integrity"],
])("a wrong record is refused (%#)", async ([change, code]) => {
  const remote = folderRemote();
  cpSync(fixture("remote-v1"), remote.url, { recursive: true });
  const key = recordKey(JSON.parse(String(await remote.get("names/app.json"))));
  await remote.put(key, JSON.stringify({ ...JSON.parse(String(await remote.get(key))), ...change }));
  await expect(pull(remote.url, "app")).rejects.toMatchObject({ code });
});

test("another snapshot's archive in its place is refused", async () => {
  const remote = folderRemote();
  const [one, two] = [await makeSnapshot("one"), await makeSnapshot("two")];
  for (const snapshot of [one, two]) await push(snapshot, remote.url);
  const other = await remote.get(await archiveKey(remote, two));
  await remote.put(await archiveKey(remote, one), other);
  const record = JSON.parse(String(await remote.get(recordKey(one))));
  await remote.put(recordKey(one), JSON.stringify({ ...record, bytes: other.length }));
  useHome();
  await expect(pull(remote.url, "one")).rejects.toThrow(/not the expected/);
});

test("a damaged name is replaced only when that is asked for", async () => {
  const remote = folderRemote();
  await push(await makeSnapshot("base"), remote.url);
  await remote.put("names/base.json", "{");
  await expect(push("base", remote.url)).rejects.toThrow(/base.json is damaged.*--resend/);
  await push("base", remote.url, { resend: true });
  expect((await pull(remote.url, "base")).name).toBe("base");
});

test.for([true, false])("a base that was altered here is no base (integrity: %s)", async (integrity) => {
  const { url } = folderRemote();
  const [base, tip] = await makeChain(2, { integrity });
  await push(base, url);
  flipBit(diskOf(base));
  expect(await push(tip, url)).toMatchObject({ sent: "whole", base: null });
  useHome();
  expectSame(await pull(url, tip.name), tip);
});

test("a pull repairs the base that its delta needs", async () => {
  const { url } = folderRemote();
  const [base, tip] = await makeChain(2);
  for (const link of [base, tip]) await push(link, url);
  useHome();
  const copy = await pull(url, base.name);
  flipBit(diskOf(copy));
  expectSame(await pull(url, tip.name), tip);
  expectSame(copy, base);
});

test("with no recorded hash, neither of two different disks replaces the other unasked", async () => {
  const { url } = folderRemote();
  const [base] = await makeChain(1, { integrity: false });
  await push(base, url);
  // As msb leaves it, with no root beside the descriptor.
  rmSync(join(base.path, FACTS_FILE));
  flipBit(diskOf(base));
  await expect(push(base, url, { resend: true })).rejects.toThrow(SnapshotIntegrityError);
  await expect(pull(url, base.name)).rejects.toThrow(/another disk.*--force/);
  await pull(url, base.name, { force: true });
  expect((await push(base, url)).sent).toBe("nothing");
});

test.for(["0.6.6-integrity.tar.zst", "0.7.2-two-layers.msb", "0.7.2-parents.msb"])(
  "a snapshot that came from %s goes there and back",
  async (archive) => {
    const { url } = folderRemote();
    const loaded = await Snapshot.load(fixture(archive));
    if (loaded.parentDigest) await push(loaded.parentDigest, url);
    const { digest, sent } = await push(loaded, url);
    expect(sent).toBe(loaded.parentDigest ? "delta" : "whole");
    useHome();
    expectSame(await pull(url, digest), loaded);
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

test("an archive of any size fits in S3's 10,000 parts", () => {
  for (const bytes of [0, 49 * GiB, 51 * GiB, 4000 * GiB]) {
    expect(partSizeFor(bytes)).toBeGreaterThanOrEqual(5 * MiB);
    expect(partSizeFor(bytes) * 10_000).toBeGreaterThan(bytes * 1.04);
  }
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
