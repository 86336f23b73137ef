// What save, load and verify compare, and what they say when they cannot.
import {
  createReadStream,
  createWriteStream,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { gzipSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { readArtifact } from "../../../src/artifact/directory.js";
import { checkSnapshot, inspectSnapshot, Snapshot } from "../../../src/sdk/index.js";
import {
  editJson,
  EXPECTED,
  expectRefused,
  extracted,
  fileWith,
  installFixture,
  saved,
  tarred,
  tarredFolder,
} from "../../support/archives.js";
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
} from "../../support/disks.js";
import { currentHome, fixture, tempDir, useHome } from "../../support/home.js";
import { BIN, cli, run } from "../../support/process.js";

const damaged = { code: "snapshot_integrity" };
const unhashed = (name: string) => Snapshot.builder(name).fromDisk(makeDisk(), PINNED_IMAGE).create();
const shell = (script: string, cwd: string) =>
  run("bash", ["-o", "pipefail", "-c", `msbsnap() { "${process.execPath}" "${BIN}" "$@"; }; ${script}`], { cwd });

describe("a disk with no recorded hash", () => {
  it.each([
    ["created", () => unhashed("a")],
    ["loaded", async () => Snapshot.load(await saved(await unhashed("a")), tempDir())],
    ["loaded unchecked", async () => Snapshot.load(await saved(await unhashed("a")), tempDir(), { verify: false })],
    ["converted", () => Snapshot.load(fixture("0.7.2-plain.msb"), undefined, { msb: "0.6" })],
  ])("is checked against its kept root once it was %s", async (_, provide) => {
    const { path } = await provide();
    expect((await checkSnapshot(await saved(path))).status).toBe("unrecorded");
    flipBit(diskOf({ path }), 5000);
    await expect(checkSnapshot(path)).rejects.toMatchObject(damaged);
    await expect(saved(path)).rejects.toMatchObject(damaged);
    await expect(saved(await makeSnapshot("other"), "d.tar", { since: path })).rejects.toMatchObject(damaged);
    await saved(path, "salvaged.tar.zst", { verify: false });
  });

  it("is mended by an archive that has its kept root, and stays pinned", async () => {
    const snapshot = await unhashed("a");
    const [archive, sound] = [await saved(snapshot), sha256File(diskOf(snapshot))];
    expect((await cli(["pin", "a"])).status).toBe(0);
    flipBit(diskOf(snapshot));
    await Snapshot.load(archive);
    expect([sha256File(diskOf(snapshot)), readArtifact(snapshot.path).facts.pinned]).toEqual([sound, true]);
  });
});

it("checks a recorded SHA-256 on save and on load", async () => {
  const { path } = await makeSnapshot("a");
  const integrity = { algorithm: "sha256", digest: `sha256:${sha256File(diskOf({ path }))}` };
  editJson(join(path, "snapshot.json"), (descriptor) => (descriptor.state.upper.integrity = integrity));
  await Snapshot.load(await saved(path), tempDir());
  flipBit(diskOf({ path }));
  await expect(saved(path)).rejects.toMatchObject(damaged);
  const salvaged = await saved(path, "out.tar", { verify: false });
  await expectRefused(salvaged, /upper.ext4 is damaged/);
  await Snapshot.load(salvaged, undefined, { verify: false });
});

it("keeps a sound copy when a damaged archive of it is forced in unchecked", async () => {
  const snapshot = await makeSnapshot("a");
  flipBit(diskOf(snapshot));
  const archive = await tarredFolder(snapshot.path);
  flipBit(diskOf(snapshot));
  await Snapshot.load(archive, undefined, { verify: false, force: true });
  expect((await checkSnapshot("a")).status).toBe("verified");
});

describe("a delta of msb 0.7 that leaves out a qcow2 layer", () => {
  const [LAYERED, DELTA] = ["0.7.2-two-layers.msb", "0.7.2-delta.msb"];
  const [, raw, qcow2] = EXPECTED[LAYERED].tar_entries;

  async function delta() {
    const folder = await extracted(fixture(DELTA));
    rmSync(join(folder, qcow2));
    editJson(
      join(folder, "archive.json"),
      ({ entries }) => (entries.find(({ path }) => path === qcow2).included = false),
    );
    return tarred(folder);
  }

  it("is proven by a base that records a hash, which no expected digest covers", async () => {
    const archive = await delta();
    await Snapshot.load(fixture(LAYERED), undefined, { msb: "0.6" });
    const { status, archiveDigest } = await checkSnapshot(archive);
    expect(status).toBe("verified");
    expect((await checkSnapshot(archive, { expect: archiveDigest })).status).toBe("unrecorded");
    await expect(Snapshot.load(archive, tempDir(), { msb: "0.6", expect: archiveDigest })).rejects.toThrow(
      /takes from its base/,
    );
  });

  it("is not proven by a base that was salvaged, and is refused once that is altered", async () => {
    const [archive, source] = [await delta(), await installFixture(LAYERED, "box")];
    flipBit(join(source, raw), 500_000);
    const salvage = await tarredFolder(source);
    useHome();
    const base = await Snapshot.load(salvage, undefined, { msb: "0.6", verify: false });
    expect((await checkSnapshot(archive)).status).toBe("unrecorded");
    const elsewhere = await Snapshot.load(archive, tempDir(), { msb: "0.6" });
    expect(elsewhere.toJSON().integrity).toBeNull();
    await Snapshot.remove(elsewhere.path);
    flipBit(diskOf(base), 5000);
    await expect(checkSnapshot(archive)).rejects.toMatchObject(damaged);
    await expect(Snapshot.load(archive, tempDir(), { msb: "0.6" })).rejects.toMatchObject(damaged);
  });
});

describe.each(["a", "b"])("a rotten copy, %s of two, does not hide the sound one", (rotten) => {
  async function twoCopies(archive: string) {
    useHome();
    for (const name of ["a", "b"]) await Snapshot.load(archive, undefined, { name });
    flipBit(join(currentHome(), "snapshots", rotten, "upper.ext4"), 5000);
  }

  it("as a delta's base, or as an ancestor", async () => {
    const base = await makeSnapshot("base", smallLayout());
    const head = await makeSnapshot("head", smallLayout(), (builder) => builder.parent(base));
    const delta = await saved(head, "d.tar", { since: base });
    await twoCopies(await saved(base));
    await Snapshot.load(delta);
    expect((await checkSnapshot(await saved("head", "all.tar", { withParents: true }))).status).toBe("verified");
  });

  it("when no hash tells them apart", async () => {
    const [base, head] = [await unhashed("base"), await unhashed("head")];
    const delta = await saved(head, "d.tar", { since: base });
    await twoCopies(await saved(base));
    for (const name of ["a", "b"]) rmSync(join(currentHome(), "snapshots", name, ".msbsnap-facts.json"));
    await checkSnapshot(delta);
    expect(sha256File(diskOf(await Snapshot.load(delta)))).toBe(sha256File(diskOf(head)));
    await Snapshot.remove("head");
    flipBit(diskOf(await Snapshot.open(rotten === "a" ? "b" : "a")), 5000);
    await expect(Snapshot.load(delta)).rejects.toThrow(/has been altered/);
  });

  it("as the base of a delta of msb 0.7", async () => {
    await Snapshot.load(fixture("0.7.2-delta-base.msb"), undefined, { name: "a", msb: "0.6" });
    await Snapshot.load(fixture("0.7.2-delta-base.msb"), tempDir(), { name: "b", msb: "0.6" });
    flipBit(diskOf(await Snapshot.open(rotten)), 5000);
    expect((await checkSnapshot(fixture("0.7.2-delta.msb"))).status).toBe("verified");
  });
});

describe("verify --all", () => {
  const statuses = async () =>
    (await Promise.all([[], ["--strict"]].map((flags) => cli(["verify", "--all", ...flags])))).map((it) => it.status);

  it("does not pass a home or a drive that is not there", async () => {
    const home = useHome(join(tempDir(), "mistyped"));
    expect(await statuses()).toEqual([3, 3]);
    mkdirSync(home);
    expect(await statuses()).toEqual([0, 3]);
    symlinkSync("../unplugged", join(home, "snapshots"));
    expect(await statuses()).toEqual([3, 3]);
  });

  it("names a link to nothing, and under --strict a remembered folder that is gone", async () => {
    const drive = tempDir();
    const { path } = await makeSnapshot("far", undefined, (builder) => builder.destDir(drive));
    renameSync(path, `${path}-moved`);
    const { stdout } = await cli(["verify", "--all", "--strict", "--json"]);
    expect(JSON.parse(stdout)).toMatchObject([{ target: path, status: "not_found" }]);
    await makeSnapshot("near");
    expect((await cli(["verify", "--all"])).status).toBe(0);
    symlinkSync(path, join(currentHome(), "snapshots/link"));
    expect(await cli(["verify", "--all"])).toMatchObject({ status: 3, stderr: expect.stringContaining("link to") });
  });
});

describe("save", () => {
  it("refuses, before it writes a byte, more descriptors than load reads", async () => {
    const layout = { size: 4 * KiB, writes: [] };
    let head: Snapshot | undefined;
    for (let index = 0; index < 17; index++) {
      const parent = head;
      head = await makeSnapshot(`s${index}`, layout, (builder) =>
        (parent ? builder.parent(parent) : builder).label("n", "x".repeat(1_000_000)),
      );
    }
    const out = new PassThrough();
    await expect(head.saveTo(out, { withParents: true })).rejects.toMatchObject({ code: "limit_exceeded" });
    expect([out.readableLength, out.destroyed]).toEqual([0, true]);
    await inspectSnapshot(await saved("s15", "most.tar.zst", { withParents: true }));
  });

  it("knows standard output by any name, and keeps remarks out of it", async () => {
    await makeSnapshot("a");
    const [whole, folder] = [readFileSync(await saved("a")), tempDir()];
    symlinkSync("/dev/stdout", join(folder, "link"));
    const lines = [
      "/dev/fd/1 | cat >0",
      "link --json | cat >1",
      "2 >2",
      "- --json 2>&1 | cat >3",
      "/dev/fd/2 2>&1 >&- | cat >4",
    ];
    const results = await Promise.all(lines.map((line) => shell(`msbsnap save a ${line}`, folder)));
    expect(results.map(({ status }) => status)).toEqual(lines.map(() => 0));
    expect(lines.filter((_, index) => !readFileSync(join(folder, `${index}`)).equals(whole))).toEqual([]);
  });

  it("names the archive that outgrows what a file may hold, and leaves nothing", async () => {
    await makeSnapshot("a");
    const folder = tempDir();
    const { status, stderr } = await shell("trap '' XFSZ; ulimit -f 64; msbsnap save a big.tar", folder);
    expect([status, stderr, readdirSync(folder)]).toEqual([1, expect.stringMatching(/big\.tar.*FAT32/), []]);
  });
});

it("rejects with a stream's error, however early, and destroys a stream whatever went wrong", async () => {
  const snapshot = await makeSnapshot("a");
  const absent = join(tempDir(), "no/such");
  for (const call of [
    () => Snapshot.load(createReadStream(absent)),
    () => checkSnapshot(createReadStream(absent)),
    () => inspectSnapshot(createReadStream(absent)),
    () => Snapshot.save("a", createWriteStream(absent)),
    () => snapshot.saveTo(createWriteStream(absent)),
  ])
    await expect(call()).rejects.toThrow(/ENOENT/);
  for (const call of [
    (stream: PassThrough) => Snapshot.load(stream),
    (stream: PassThrough) => checkSnapshot(stream),
    (stream: PassThrough) => snapshot.saveTo(stream),
  ]) {
    const [stream, error] = [new PassThrough(), new Error("at once")];
    const calling = call(stream);
    stream.destroy(error);
    await expect(calling).rejects.toBe(error);
  }
  const [input, output] = [new PassThrough(), new PassThrough()];
  await expect(Snapshot.load(input, undefined, { expect: "x" })).rejects.toThrow(/whole digest/);
  await expect(Snapshot.save("absent", output)).rejects.toMatchObject({ code: "snapshot_not_found" });
  expect([input.destroyed, output.destroyed]).toEqual([true, true]);
});

describe("an archive that cannot be read", () => {
  it("is named, with the member, when it is cut", async () => {
    const snapshot = await makeSnapshot("a");
    const plain = readFileSync(await saved(snapshot, "a.tar"));
    for (const whole of [plain, gzipSync(plain), readFileSync(await saved(snapshot))]) {
      const cut = fileWith(whole.subarray(0, whole.length - 40 * KiB), "cut");
      for (const read of [checkSnapshot, inspectSnapshot, Snapshot.load])
        await expect(read(cut)).rejects.toThrow(new RegExp(`^${cut}: The archive is truncated`));
    }
    await expectRefused(plain.subarray(0, 60 * KiB), /truncated.*in the member "files\/\w+\/upper.ext4"/);
  });

  it.each([
    ["encrypted with age", Buffer.from("age-encryption.org/v1\n-> X25519 ")],
    ["encrypted with OpenPGP", Buffer.from("8c0d04090302", "hex")],
    ["encrypted with OpenPGP", Buffer.from("85018c03", "hex")],
    ["encrypted with openssl", Buffer.from("Salted__")],
    ["compressed with xz", Buffer.from("fd377a585a00", "hex")],
    ["compressed with bzip2", Buffer.from("BZh91AY&SY")],
    ["a zip file", Buffer.from("PK\x03\x04")],
    ["a Git LFS pointer", Buffer.from("version https://git-lfs.github.com/spec/v1\n")],
  ])("is not called damaged when it is %s", async (form, start) => {
    for (const length of [100, 4 * KiB])
      await expectRefused(fileWith(Buffer.concat([start, noise(length)])), new RegExp(form), "unsupported");
  });

  it.each([
    ["a volume label", ["--label=backup"]],
    ["incremental", ["--incremental"]],
    ["incremental", ["--incremental", "--format=pax"]],
  ])("names a form of tar in words: %s", async (form, flags) => {
    const archive = await tarredFolder((await makeSnapshot("a")).path, ["-S", ...flags]);
    await expectRefused(archive, new RegExp(form), "unsupported");
  });

  it("is too new, not damaged, whatever members its format has added", async () => {
    const archive = await saved(await makeSnapshot("a"), "a.tar");
    for (const schema of [2, "microsandbox.snapshot-archive/2"]) {
      const folder = await extracted(archive);
      editJson(join(folder, "archive.json"), (inventory) => (inventory.schema = schema));
      await expectRefused(await tarred(folder), /too new/, "unsupported");
      writeFileSync(join(folder, "memory.bin"), noise(MiB + 1));
      await expectRefused(await tarred(folder, ["-S"], ["archive.json", "memory.bin"]), /too new/, "unsupported");
      const inventoryLast = await tarred(folder, ["-S"], ["snapshots", "memory.bin", "files", "archive.json"]);
      await expectRefused(inventoryLast, /too new/, "unsupported");
    }
  });
});
