import { createHash } from "node:crypto";
import { cpSync, createReadStream, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { describe, expect, it } from "vitest";
import { checkSnapshot, inspectSnapshot, saveArchive, Snapshot } from "../../../src/sdk/index.js";
import {
  editJson,
  EXPECTED,
  expectRefused,
  extracted,
  installFixture,
  saved,
  tarred,
  tarredFolder,
} from "../../support/archives.js";
import { allocated, diskOf, flipBit, makeSnapshot, MiB, noise, stateOf, writeAt } from "../../support/disks.js";
import { currentHome, fixture, tempDir, useHome } from "../../support/home.js";

const [LEGACY, LAYERED] = ["0.6.6-integrity.tar.zst", "0.7.2-two-layers.msb"];
const WHOLE = Object.keys(EXPECTED).filter((name) => name !== "0.7.2-delta.msb");
const headOf = (name: string) => EXPECTED[name].snapshots.at(-1);
const [BASE_LAYER, TOP_LAYER] = EXPECTED[LAYERED].tar_entries.slice(1, 3);

const TO_06 = { msb: "0.6" } as const;
const loadAs06 = (archive: string, options = {}) => Snapshot.load(archive, undefined, { ...TO_06, ...options });

async function expectDiskOf(name: string, snapshot: { path: string }) {
  const hash = createHash("sha256");
  await pipeline(createReadStream(diskOf(snapshot), { highWaterMark: 4 * MiB }), hash);
  expect(hash.digest("hex")).toBe(headOf(name).disk_sha256);
  expect(allocated(diskOf(snapshot))).toBeLessThan(8 * MiB);
}

describe.each(WHOLE)("%s", (name) => {
  const head = headOf(name);
  const hashed = (snapshot: typeof head) => snapshot.integrity ?? snapshot.layers?.[0].integrity_root;

  it("is verified and loaded as an archive for msb 0.6, with a note of its new digest", async () => {
    const status = EXPECTED[name].snapshots.every(hashed) ? "verified" : "unrecorded";
    expect(await checkSnapshot(fixture(name))).toMatchObject({ status, snapshot: { digest: head.digest } });

    const loaded = await loadAs06(fixture(name));
    const record = loaded.toJSON();
    expect(record).toMatchObject({ generation: "0.6", labels: Object.entries(head.labels) });
    if (head.name) expect(loaded.name).toBe(head.name);
    expect(record.notes?.join()).toContain(`the digest ${head.digest} becomes ${loaded.digest}`);
    if (head.translated) expect(loaded.digest).toBe(head.translated["0.6.18"].digest);
    expect((await checkSnapshot(loaded)).status).toBe(hashed(head) ? "verified" : "unrecorded");
    await expectDiskOf(name, loaded);

    expect((await loadAs06(fixture(name))).path).toBe(loaded.path);
    expect((await Snapshot.get(head.digest)).path).toBe(loaded.path);
    expect(await Snapshot.list()).toHaveLength(EXPECTED[name].snapshots.length);
  });

  it("is listed, verified and saved as a folder, which stays as it was", async () => {
    const path = await installFixture(name, "box");
    const before = stateOf(join(currentHome(), "snapshots"));
    for (const reference of ["box", path, head.digest.slice(0, 19), ...(head.name ? [`box:${head.name}`] : [])])
      expect(await Snapshot.open(reference)).toMatchObject({
        digest: head.digest,
        labels: Object.entries(head.labels),
      });
    expect((await Snapshot.list()).map((each) => each.digest)).toContain(head.digest);
    expect((await checkSnapshot("box")).status).toBe(hashed(head) ? "verified" : "unrecorded");
    const archive = join(tempDir(), "out.tar.zst");
    const { digest, notes } = await saveArchive("box", archive, TO_06);
    expect(notes[0]).toContain(`becomes ${digest}`);
    expect(stateOf(join(currentHome(), "snapshots"))).toEqual(before);

    useHome();
    const loaded = await loadAs06(archive);
    expect(loaded.digest).toBe(digest);
    await expectDiskOf(name, loaded);
  });
});

describe("parents", () => {
  it("stay linked through a conversion, and are reused", async () => {
    const parent = await loadAs06(fixture("0.7.2-plain.msb"));
    const child = await loadAs06(fixture("0.7.2-parents.msb"));
    expect(child.toJSON().parent).toBe(parent.digest);
    expect(await Snapshot.list()).toHaveLength(2);
  });

  it("are guarded even when they arrive after the child", async () => {
    const child = await loadAs06(fixture("0.7.2-integrity.msb"));
    expect(child.toJSON().notes?.join()).toContain("is not here");
    await loadAs06(fixture("0.7.2-plain.msb"));
    await expect(Snapshot.remove("s1")).rejects.toThrow(/parent of s2/);
  });

  it("of the 0.7 format travel with a child in ours", async () => {
    await installFixture("0.7.2-parents.msb", "box");
    const child = await makeSnapshot("child", undefined, (builder) => builder.parent("box:s2"));
    const archive = await saved(child, "all.tar.zst", { withParents: true });
    useHome();
    await loadAs06(archive);
    expect((await checkSnapshot("child")).missing).toEqual([expect.stringContaining("base image")]);
    expect(await Snapshot.list()).toHaveLength(3);
  });
});

describe("a snapshot that was converted elsewhere", () => {
  it("is recognised when its original archive arrives", async () => {
    await installFixture(LAYERED, "box");
    const converted = await saved("box:s3", "out.tar.zst", TO_06);
    useHome();
    const { path } = await loadAs06(converted);
    expect((await loadAs06(fixture(LAYERED))).path).toBe(path);
  });

  it("serves as a delta's base, in either form", async () => {
    const base = await loadAs06(fixture("0.7.2-integrity.msb"));
    const child = await makeSnapshot("child");
    const [whole, delta] = [await saved(base), await saved(child, "delta.tar.zst", { since: base })];
    for (const provide of [() => loadAs06(whole), () => installFixture("0.7.2-integrity.msb", "box")]) {
      useHome();
      await provide();
      expect((await loadAs06(delta)).digest).toBe(child.digest);
    }
  });
});

describe("a delta of msb 0.7", () => {
  const delta = fixture("0.7.2-delta.msb");

  it.each([
    ["loaded", () => loadAs06(fixture("0.7.2-delta-base.msb"))],
    ["in a group", () => installFixture("0.7.2-delta-base.msb", "box")],
  ])("loads over a base that is %s", async (_, provide) => {
    await provide();
    expect((await checkSnapshot(delta)).status).toBe("verified");
    await expectDiskOf("0.7.2-delta.msb", await loadAs06(delta));
  });

  it("names the base that it lacks, and takes no other layer for it", async () => {
    await expectRefused(delta, /layer_2ec1cc7bedd651e15c871d25fa543f79/, "snapshot_not_found");
    await loadAs06(fixture("0.7.2-integrity.msb"));
    await expect(loadAs06(delta)).rejects.toMatchObject({ code: "snapshot_not_found" });
  });

  it("is refused over a damaged base", async () => {
    flipBit(diskOf(await loadAs06(fixture("0.7.2-delta-base.msb"))), 5000);
    await expect(loadAs06(delta)).rejects.toMatchObject({ code: "snapshot_integrity" });
  });
});

describe("damage", () => {
  it.each([
    [LEGACY, "upper.ext4"],
    [LAYERED, BASE_LAYER],
    [LAYERED, TOP_LAYER],
  ])("in %s, to %s, stops verify, save and load", async (name, file) => {
    const path = await installFixture(name, "box");
    flipBit(join(path, file), 500_000);
    await expect(checkSnapshot("box")).rejects.toThrow(/is damaged/);
    await expect(saved("box")).rejects.toThrow(/is damaged/);
    const archive = await tarredFolder(path);
    await expect(checkSnapshot(archive)).rejects.toThrow(/is damaged/);
    await expectRefused(archive, /is damaged/);
  });

  it("gets no new hash to vouch for it when layers are salvaged", async () => {
    const path = await installFixture(LAYERED, "box");
    flipBit(join(path, BASE_LAYER), 500_000);
    expect((await checkSnapshot(await saved("box", "out.tar.zst", { ...TO_06, verify: false }))).status).toBe(
      "unrecorded",
    );
    const loaded = await loadAs06(await tarredFolder(path), { verify: false });
    expect((await checkSnapshot(loaded)).status).toBe("unrecorded");
  });

  it("that only an unchecked SHA would show never replaces a sound copy", async () => {
    const sound = await loadAs06(fixture(LEGACY));
    const copy = join(tempDir(), "copy");
    cpSync(sound.path, copy, { recursive: true });
    writeAt(join(copy, "upper.ext4"), 0, noise(16));
    const salvaged = await saved(copy, "out.tar.zst", { ...TO_06, verify: false });
    await expect(loadAs06(salvaged, { verify: false })).rejects.toThrow(/no hash was checked to say/);
    expect((await checkSnapshot(sound)).status).toBe("verified");
  });

  it("includes layers that make a disk of another size than the descriptor's", async () => {
    const path = await installFixture(LAYERED, "box");
    editJson(join(path, "snapshot.json"), ({ state }) => (state.virtual_size = state.layers[1].virtual_size = MiB));
    await expect(saved("box", "out.tar", TO_06)).rejects.toThrow(/not the recorded 1048576/);
    await expectRefused(await tarredFolder(path), /not the recorded 1048576/, undefined, TO_06);
  });
});

describe("what the 0.6 format cannot hold", () => {
  type Edit = Parameters<typeof editJson>[1];
  const requiring =
    (key: string): Edit =>
    (it) =>
      Object.assign(it, { extensions: { [key]: [] }, requires: [key] });

  it.each<[string, Edit]>([
    ["memory snapshot", (it) => Object.assign(it, { scope: "checkpoint", state: { kind: "checkpoint" } })],
    ["flat root", (it) => (it.root_disk.layout = "flat")],
    ["owned volumes", requiring("microsandbox.owned-volumes")],
    ["microsandbox.restore-defaults", requiring("microsandbox.restore-defaults")],
    ["example.from-the-future", requiring("example.from-the-future")],
  ])("is listed, and refused by name in save and load: %s", async (what, edit) => {
    const path = await installFixture("0.7.2-plain.msb", "box");
    editJson(join(path, "snapshot.json"), edit);
    expect(await inspectSnapshot("box:s1")).toMatchObject({ damage: null });
    await expect(saved("box", "out.tar", TO_06)).rejects.toMatchObject({
      code: "unsupported",
      message: expect.stringContaining(what),
    });
    await expectRefused(await tarredFolder(path), new RegExp(what), "unsupported", TO_06);
  });

  it("is named in a note when it is optional", async () => {
    const path = await installFixture("0.7.2-plain.msb", "box");
    editJson(join(path, "snapshot.json"), (it) => (it.extensions = { "microsandbox.external-mounts": {} }));
    expect((await loadAs06(await tarredFolder(path))).toJSON().notes?.join()).toContain("external-mounts");
  });

  it("includes compressed qcow2 clusters", async () => {
    const path = await installFixture(LAYERED, "box");
    const layer = readFileSync(join(path, TOP_LAYER));
    layer[layer.readUInt32BE(Number(layer.readBigUInt64BE(40)) + 4)] |= 0x40;
    writeFileSync(join(path, TOP_LAYER), layer);
    await expect(saved("box", "out.tar", { ...TO_06, verify: false })).rejects.toThrow(/compressed clusters/);
  });
});

describe("a group of msb 0.7", () => {
  it("loads from a tar of its folder, or of a repacked archive", async () => {
    const group = await tarredFolder(dirname(await installFixture("0.7.2-parents.msb", "box")));
    useHome();
    expect((await loadAs06(group)).name).toBe("s2");
    await expectDiskOf(LAYERED, await loadAs06(await tarred(await extracted(fixture(LAYERED)), ["--format=pax"])));
  });

  it("never keeps a removed member as its head", async () => {
    const path = await installFixture("0.7.2-parents.msb", "box");
    await expect(Snapshot.remove("box:s1")).rejects.toThrow(/parent of box:s2/);
    await Snapshot.remove("box:s2");
    expect(JSON.parse(readFileSync(join(path, "../group.json"), "utf8")).head).toBe(
      headOf("0.7.2-plain.msb").snapshot_id,
    );
    expect((await Snapshot.list()).map((each) => each.name)).toEqual(["box:s1"]);
  });
});
