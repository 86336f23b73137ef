import { cpSync, mkdirSync, readFileSync, rmSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  pinSnapshot,
  pruneSnapshots,
  renameSnapshot,
  Snapshot,
  SnapshotPinnedError,
  unpinSnapshot,
} from "../../../src/sdk/index.js";
import { diskOf, flipBit, makeDisk, makeSnapshot, PINNED_IMAGE, stateOf } from "../../support/disks.js";
import { currentHome, fixture, tempDir } from "../../support/home.js";
import { BIN, cli, cliJson, run } from "../../support/process.js";

const inHome = (...parts: string[]) => join(currentHome(), "snapshots", ...parts);
const names = async () => (await Snapshot.list()).map((handle) => handle.name);
const edit = (path: string, from: string, to: string) =>
  writeFileSync(path, readFileSync(path, "utf8").replace(from, to));

test("a pin outlasts every way of removing or replacing, also once the snapshot is damaged", async () => {
  const other = join(tempDir(), "other.tar");
  await (await makeSnapshot("other")).saveTo(other);
  await Snapshot.remove("other");
  const { digest } = await makeSnapshot("kept");
  expect(await cliJson(["pin", "kept"])).toMatchObject([{ target: "kept", pinned: true, digest }]);
  expect((await cli(["list"])).stdout).toMatch(/STATUS\n.* pinned\n/);
  const attempts = () => [
    Snapshot.remove("kept", { force: true }),
    makeSnapshot("kept", undefined, (builder) => builder.force()),
    Snapshot.load(other, undefined, { name: "kept", force: true }),
  ];
  for (const { reason } of await Promise.allSettled(attempts())) expect(reason).toBeInstanceOf(SnapshotPinnedError);
  expect(await pruneSnapshots({ keepLast: 0, force: true })).toMatchObject([{ action: "keep", reason: "pinned" }]);
  truncateSync(inHome("kept", "snapshot.json"), 9);
  for (const { reason } of await Promise.allSettled(attempts())) expect(reason).toBeInstanceOf(SnapshotPinnedError);
  expect((await unpinSnapshot("kept")).pinned).toBe(false);
  await Snapshot.remove("kept");
  expect(await names()).toEqual([]);
});

test("a disk with no recorded hash is still checked against the root that was kept", async () => {
  const snapshot = await Snapshot.builder("plain").fromDisk(makeDisk(), PINNED_IMAGE).create();
  expect(JSON.parse(readFileSync(inHome("plain", "snapshot.json"), "utf8")).state.upper.integrity).toBeNull();
  await pinSnapshot(snapshot);
  expect((await snapshot.verify()).upper.kind).toBe("notRecorded");
  flipBit(diskOf(snapshot));
  await expect(snapshot.verify()).rejects.toThrow("is damaged");
});

test("facts that were left beside another descriptor call no disk damaged", async () => {
  for (const name of ["first", "second"])
    await Snapshot.builder(name)
      .fromDisk(diskOf(await makeSnapshot(`${name}-source`)), PINNED_IMAGE)
      .create();
  for (const file of ["snapshot.json", "upper.ext4"]) cpSync(inHome("second", file), inHome("first", file));
  expect((await (await Snapshot.open("first")).verify()).upper.kind).toBe("notRecorded");
});

test("facts of version 1 open, and those of a later version are neither damage nor overwritten", async () => {
  const loaded = await Snapshot.load(fixture("0.6.18-clean.tar.zst"), undefined, { name: "s" });
  const file = join(loaded.path, ".msbsnap-facts.json");
  cpSync(fixture("facts-v1.json"), file);
  expect(await Snapshot.get(`sha256:${"cd".repeat(32)}`)).toMatchObject({ name: "s", pinned: true });
  edit(file, '"version":1', '"version":2');
  expect((await Snapshot.get("s")).condition).toBe("too_new");
  for (const call of [pinSnapshot, unpinSnapshot, Snapshot.remove])
    await expect(call("s")).rejects.toThrow("newer msbsnap");
});

test("rename keeps the digest, the children and the pin, and takes no name that is in use", async () => {
  const { digest } = await makeSnapshot("base");
  await makeSnapshot("app", undefined, (builder) => builder.parent("base"));
  await pinSnapshot("base");
  expect(await cliJson(["rename", "base", "root"])).toMatchObject({ name: "root", digest, pinned: true });
  expect((await cliJson(["tree"])).map(({ name, depth }) => `${name} ${depth}`)).toEqual(["root 0", "app 1"]);
  symlinkSync("app", inHome("latest"));
  writeFileSync(inHome("file"), "");
  const before = stateOf(inHome());
  await expect(renameSnapshot("root", "app")).rejects.toThrow("already exists");
  await expect(renameSnapshot("latest", "file")).rejects.toThrow("is not a snapshot");
  await expect(renameSnapshot("root", "../up")).rejects.toThrow("not a valid snapshot name");
  await expect(renameSnapshot("app", "web")).rejects.toThrow("would lead nowhere");
  expect(stateOf(inHome())).toEqual(before);
});

test("a snapshot outside the home is renamed where it is, and stays listed", async () => {
  const folder = tempDir();
  await makeSnapshot("far", undefined, (builder) => builder.destDir(folder));
  expect((await renameSnapshot("far", "further")).path).toBe(join(folder, "further"));
  expect(await names()).toEqual(["further"]);
});

test.each([
  ["a later schema", '"schema":1', '"schema":2'],
  ["a key that is not known", '"requires":[]', '"requires":[],"clock":"frozen"'],
])("a descriptor with %s is too new in every command, and nothing deletes it", async (_, from, to) => {
  await makeSnapshot("new");
  edit(inHome("new", "snapshot.json"), from, to);
  expect((await cli(["list"])).stdout).toMatch(/too new\n$/);
  for (const args of [["inspect"], ["verify"], ["remove", "--force"], ["files"], ["pin"]]) {
    const { status, stdout, stderr } = await cli([...args, "new"]);
    expect([args, status, stderr]).toEqual([args, 1, expect.stringContaining("newer msbsnap")]);
    expect(stdout + stderr).not.toContain("damaged");
  }
  expect(await pruneSnapshots({ keepLast: 0 })).toMatchObject([{ action: "keep", reason: "too new for this msbsnap" }]);
});

test("what is there and is no snapshot is called that", async () => {
  mkdirSync(inHome("photos"), { recursive: true });
  symlinkSync("/unplugged/drive", inHome("away"));
  await expect(Snapshot.open("photos")).rejects.toThrow("photos is not a snapshot");
  await expect(Snapshot.open("away")).rejects.toThrow("is a link that leads to no snapshot");
});

test("a chain is removed in one plan, whatever the order, and a refusal holds back only its ancestors", async () => {
  for (let link = 0; link < 6; link++)
    await makeSnapshot(`s${link}`, undefined, (builder) => (link ? builder.parent(`s${link - 1}`) : builder));
  await pinSnapshot("s1");
  const { stdout, status } = await cli(["remove", "s0", "s3", "s1", "s5", "absent", "s2", "s4", "--json"]);
  expect(JSON.parse(stdout).flatMap(({ target, error }) => (error ? `${target} ${error.code}` : []))).toEqual([
    "s0 snapshot_has_children",
    "s1 snapshot_pinned",
    "absent snapshot_not_found",
  ]);
  expect([status, await names()]).toEqual([1, ["s1", "s0"]]);
});

test("two copies of a parent cannot vouch for each other while both are removed", async () => {
  await makeSnapshot("base");
  await makeSnapshot("app", undefined, (builder) => builder.parent("base"));
  cpSync(inHome("base"), inHome("copy"), { recursive: true });
  expect((await cli(["remove", "base", "copy"])).status).toBe(1);
  expect(await names()).toHaveLength(2);
});

test("with nobody reading stderr, the exit status is that of the work", async () => {
  flipBit(diskOf(await makeSnapshot("rotten")));
  rmSync(inHome("rotten", ".msbsnap-facts.json"));
  const script = '"$0" "$1" verify --all 2>&1 | true; exit "${PIPESTATUS[0]}"';
  expect((await run("bash", ["-c", script, process.execPath, BIN])).status).toBe(4);
});
