import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import { checkSnapshot, saveArchive, Snapshot, snapshotTree } from "../../../src/sdk/index.js";
import { editJson, EXPECTED, installFixture, saved } from "../../support/archives.js";
import { diskOf, makeSnapshot, stateOf } from "../../support/disks.js";
import { currentHome, fixture, tempDir, useHome } from "../../support/home.js";
import { IMAGE, loadTinyImage, msb, msbBinary, stoppedSandbox } from "../../support/msb.js";
import { must, run } from "../../support/process.js";

const newer = (...args: string[]) => msb(args, "0.7.2");
const lastLine = (text: string) => text.trim().split("\n").at(-1) as string;
const expectSameDisk = (snapshot: { path: string }, image: string) =>
  must("qemu-img", ["compare", "-f", "raw", diskOf(snapshot), image]);

async function expectBothLoad(archive: string, snapshots: number) {
  for (const version of ["0.6.18", "0.7.2"] as const) {
    useHome();
    await msb(["snapshot", "load", archive], version);
    const loaded = await Snapshot.list();
    expect(loaded).toHaveLength(snapshots);
    expect((await snapshotTree()).at(-1)?.depth).toBe(snapshots - 1);
    for (const { path } of loaded) await msb(["snapshot", "verify", path], version);
  }
}

describe("snapshots that msb 0.7 keeps in a group", () => {
  it("are read without a change to the home, and saved with their parents for both versions", async () => {
    for (const name of ["0.7.2-parents.msb", "0.7.2-two-layers.msb"])
      await newer("snapshot", "load", fixture(name), "--group", "box");
    const before = ["snapshots", "db"].map((folder) => stateOf(join(currentHome(), folder)));
    expect((await Snapshot.list()).map((each) => each.name)).toEqual(["box:s3", "box:s2", "box:s1"]);
    expect((await checkSnapshot("box")).snapshot.digest).toBe(EXPECTED["0.7.2-two-layers.msb"].snapshots[0].digest);
    const archive = await saved("box:s3", "out.tar.zst", { withParents: true });
    expect(["snapshots", "db"].map((folder) => stateOf(join(currentHome(), folder)))).toEqual(before);
    await expectBothLoad(archive, 3);
  });

  it("travel to both versions as the parents of a snapshot of ours", async () => {
    await newer("snapshot", "load", fixture("0.7.2-parents.msb"), "--group", "box");
    const child = await makeSnapshot("child", undefined, (builder) => builder.parent("box:s2"));
    const archive = join(tempDir(), "out.tar.zst");
    const { digest, notes } = await saveArchive(child, archive, { withParents: true });
    expect(notes.at(-1)).toContain(`the digest ${child.digest} becomes ${digest}`);
    await expectBothLoad(archive, 3);
  });

  it("leave a group that msb still uses when they are removed", async () => {
    await newer("snapshot", "load", fixture("0.7.2-parents.msb"), "--group", "box");
    await Snapshot.remove("box:s2");
    await newer("snapshot", "verify", "box:s1");
    await newer("snapshot", "load", fixture("0.7.2-integrity.msb"), "--group", "box");
    expect((await checkSnapshot("box:s2")).status).toBe("verified");
  });
});

describe("a legacy folder", () => {
  const name = "0.6.6-integrity.tar.zst";
  const { translated } = EXPECTED[name].snapshots[0];

  it("is saved for both versions, under the digest that msb 0.6 would give it", async () => {
    const archive = join(tempDir(), "out.tar.zst");
    expect((await saveArchive(await installFixture(name, "old"), archive)).digest).toBe(translated["0.6.18"].digest);
    await expectBothLoad(archive, 1);
  });

  it.each(["0.6.18", "0.7.2"] as const)("is followed when msb %s converts it in place", async (version) => {
    await installFixture(name, "old");
    await Snapshot.list();
    await msb(["snapshot", "ls"], version);
    expect((await Snapshot.list()).map((each) => each.digest)).toEqual([translated[version].digest]);
    expect((await checkSnapshot("old")).status).toBe("verified");
    await Snapshot.remove("old");
  });
});

describe("an archive that msb writes and cannot load itself", () => {
  it.each([
    ["0.6.18", "a reformatted descriptor", "\n"],
    ["0.7.2", "a snapshot of 0.6", ""],
  ] as const)("loads here: from %s, of %s", async (version, _, appended) => {
    const snapshot = await makeSnapshot("base", undefined, (builder) => builder.label("a", "b"));
    const archive = join(tempDir(), "out.tar.zst");
    appendFileSync(join(snapshot.path, "snapshot.json"), appended);
    await msb(["snapshot", "save", snapshot.path, archive], version);
    useHome();
    expect((await run(msbBinary(version), ["snapshot", "load", archive])).status).toBe(1);
    expect((await Snapshot.load(archive)).digest).toBe(snapshot.digest);
  });
});

describe("a sandbox of msb 0.7", () => {
  const folderOf = (name: string) => join(currentHome(), "sandboxes", name);
  const recordOf = (name: string) => join(folderOf(name), "runtime/root-disk.json");
  const capture = (name: string) => Snapshot.builder("ours").fromSandbox(name).exact().force().create();
  const newestOf = (name: string) => JSON.parse(readFileSync(recordOf(name), "utf8")).layers.at(-1).path;
  const write = (image: string, ...commands: string[]) =>
    must("qemu-io", [...commands.flatMap((command) => ["-c", `write ${command}`]), image]);

  /** With a runtime that only tells its version, msb prepares a sandbox's files and leaves it stopped. */
  async function prepare(name: string, ...args: string[]) {
    const runtime = join(tempDir(), "msb");
    writeFileSync(runtime, `#!/bin/sh\n[ "$1" = --version ] && exec "${msbBinary("0.7.2")}" --version`, {
      mode: 0o755,
    });
    const env = { MSB_PATH: runtime, MSB_LIBKRUNFW_PATH: join(msbBinary("0.7.2"), "../../lib/libkrunfw.so.5.6.1") };
    const { stderr } = await run(msbBinary("0.7.2"), [...args, "--name", name, "--no-net"], { env });
    expect(existsSync(folderOf(name)), stderr).toBe(true);
  }

  /** What the VM process records when it first launches. */
  function recordLaunch(name: string, files: string[]) {
    mkdirSync(dirname(recordOf(name)), { recursive: true });
    const layers = files.map((path, index) => ({
      layer_id: `layer_${String(index).repeat(32)}`,
      path,
      format: path.endsWith(".qcow2") ? "qcow2" : "raw",
      integrity_root: null,
    }));
    const volume = { volume_id: `vol_${"0".repeat(32)}`, device_id: "vdb", layout: "managed-upper" };
    const record = { schema: "microsandbox.runtime-root-disk/1", ...volume, published_generation: 0, layers };
    writeFileSync(recordOf(name), JSON.stringify(record));
  }

  /** Restores a capture of `source` as `name`, and writes to it. Gives its layers, oldest first. */
  async function restore(source: string, name: string, ...writes: string[]) {
    await prepare(name, "restore", lastLine(await newer("snapshot", "create", name, "--from-sandbox", source)));
    const layers = [/^upper\.ext4$/, /^upper-sealed/, /^upper-restore/].flatMap((pattern) =>
      readdirSync(folderOf(name)).flatMap((file) => (pattern.test(file) ? join(folderOf(name), file) : [])),
    );
    await write(layers.at(-1) as string, ...writes);
    return layers;
  }

  const plain = () => stoppedSandbox("box", { "a.txt": "first" }, ["--root-disk", "128M"]);

  async function threeLayers() {
    await plain();
    recordLaunch("two", await restore("box", "two", "-P 1 100M 1M"));
    return restore("two", "three", "-P 2 102401k 5k", "-z 102912k 128k", "-P 3 127M 1M");
  }

  it("is captured through its layers before its first launch, and after it", async () => {
    const layers = await threeLayers();
    expect(layers).toHaveLength(3);
    await expectSameDisk(await capture("three"), layers[2]);
    recordLaunch("three", layers);
    await expectSameDisk(await capture("three"), layers[2]);
  });

  it("is captured from where compacting and growing have moved its layers", async () => {
    recordLaunch("three", await threeLayers());
    for (const [at, change] of [["--compact"], ["--root-disk", "5G"]].entries()) {
      await newer("modify", "three", ...change);
      expect(newestOf("three")).toMatch(/runtime\/\.(compact|grow)-/);
      await write(newestOf("three"), `-P 4 ${110 + at}M 64k`);
      await expectSameDisk(await capture("three"), newestOf("three"));
    }
  });

  it("is not captured from the stale upper.ext4 that growing leaves behind", async () => {
    const stale = await plain();
    recordLaunch("box", [stale]);
    await newer("modify", "box", "--root-disk", "256M");
    expect(newestOf("box")).not.toBe(stale);
    expect((await capture("box")).sizeBytes).toBe(256n << 20n);
    await expectSameDisk(await Snapshot.open("ours"), newestOf("box"));
    rmSync(recordOf("box"));
    await expect(capture("box")).rejects.toThrow(/have been moved/);
  });

  it("gives a guest no way to have a file of the host captured, or a layer left out", async () => {
    const layers = await threeLayers();
    const [secret, runtime] = [join(tempDir(), "upper.ext4"), dirname(recordOf("three"))];
    writeFileSync(secret, "host secret");
    mkdirSync(join(runtime, ".grow-a"), { recursive: true });
    symlinkSync(secret, join(runtime, ".grow-a/upper.ext4"));
    symlinkSync(dirname(secret), join(runtime, ".grow-b"));
    const planted = join(runtime, ".grow-a/over.qcow2");
    await must("qemu-img", ["create", "-f", "qcow2", "-F", "raw", "-b", secret, planted]);

    const forgeries = [
      [secret],
      [`${folderOf("three")}/../box/upper.ext4`],
      [join(folderOf("box"), "upper.ext4")],
      [join(runtime, ".grow-a/upper.ext4")],
      [join(runtime, ".grow-b/upper.ext4")],
      [planted],
      layers.slice(0, 1),
      layers.slice(0, 2),
      [layers[0], layers[2]],
    ];
    const expectRefusal = () => expect(capture("three")).rejects.toMatchObject({ code: "unsupported" });
    for (const files of forgeries) {
      recordLaunch("three", files);
      await expectRefusal();
    }
    for (const change of [{ layout: "flat-root" }, { growth_target: 1 }]) {
      recordLaunch("three", layers);
      editJson(recordOf("three"), (record) => Object.assign(record, change));
      await expectRefusal();
    }
    rmSync(recordOf("three"));
    await must("mkfifo", [recordOf("three")]);
    await expectRefusal();
  });

  it("with one disk is captured whatever its guest has put in the record", async () => {
    const disk = await plain();
    recordLaunch("box", [join(tempDir(), "upper.ext4")]);
    await expectSameDisk(await capture("box"), disk);
  });

  it("is refused when it has owned volumes", async () => {
    await loadTinyImage("tiny", "0.7.2");
    await prepare("box", "create", IMAGE, "--pull", "never", "--mount-owned", "/data");
    await expect(capture("box")).rejects.toMatchObject({
      code: "unsupported",
      message: expect.stringContaining("owned volumes (/data)"),
    });
  });
});
