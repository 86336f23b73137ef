import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { beforeAll, describe, expect, it } from "vitest";
import { compress } from "../../support/zstd.js";
import { checkSnapshot, Snapshot } from "../../../src/sdk/index.js";
import {
  editJson,
  entriesOf,
  expectRefused,
  extracted,
  fileWith,
  loadBytes,
  saved,
  sparseMember,
  type TarEntry,
  tarOf,
  tarred,
  tarredFolder,
} from "../../support/archives.js";
import {
  allocated,
  diskOf,
  flipBit,
  KiB,
  makeDisk,
  makeSnapshot,
  MiB,
  noise,
  PINNED_IMAGE,
  sha256File,
} from "../../support/disks.js";
import { tempDir, useHome } from "../../support/home.js";

// More runs than a GNU header and its first extension block hold.
const writes = Array.from({ length: 30 }, (_, run) => ({ offset: run * 32 * KiB, bytes: noise(4 * KiB, run) }));
let original: Snapshot;
let plain: Buffer;
let folder: string;
let payload: string;

beforeAll(async () => {
  useHome();
  original = await makeSnapshot("base", { size: 2 * MiB, writes });
  const archive = await saved(original, "base.tar");
  [plain, folder] = [readFileSync(archive), await extracted(archive)];
  payload = `files/${original.digest.slice("sha256:".length)}/upper.ext4`;
});

async function expectLoads(archive: string | Buffer, name = "base") {
  const path = typeof archive === "string" ? archive : fileWith(archive);
  expect(await checkSnapshot(path)).toMatchObject({ status: "verified" });
  for (const load of [() => Snapshot.load(path), () => loadBytes(readFileSync(path))]) {
    useHome();
    const loaded = await load();
    expect(loaded).toMatchObject({ name, digest: original.digest });
    expect(sha256File(diskOf(loaded))).toBe(sha256File(diskOf(original)));
    expect(allocated(diskOf(loaded))).toBeLessThan(256 * KiB);
  }
}

function copyOf(source: string, name = "copy") {
  const copy = join(tempDir(), name);
  cpSync(source, copy, { recursive: true });
  return copy;
}

describe("an archive that was unpacked and packed again", () => {
  it.each([
    "-S",
    "-S --hole-detection=raw",
    "-S --format=oldgnu",
    "--format=gnu",
    "--format=ustar",
    "--format=posix",
    "-S --format=pax --sparse-version=0.0",
    "-S --format=pax --sparse-version=0.1",
    "-S --format=pax --sparse-version=1.0",
    "-S --format=pax --pax-option=comment=global",
    "-S --blocking-factor=2048",
  ])("loads, with its holes, after tar %s", async (flags) => {
    await expectLoads(await tarred(folder, flags.split(" ")));
  });

  it("loads with ./ before each name", async () => {
    await expectLoads(await tarred(folder, ["-S"], ["."]));
  });

  it("loads in any order, from another writer", async () => {
    await expectLoads(await tarOf(entriesOf(folder)));
    await expectLoads(await tarOf(entriesOf(folder).toReversed()));
  });

  it("loads with what macOS adds", async () => {
    const extras = ["._archive.json", ".DS_Store", "files/._x", "__MACOSX/files/x"];
    await expectLoads(await tarOf([...extras.map((name) => ({ name, content: "Finder" })), ...entriesOf(folder)]));
  });

  it("is refused if its dense disk has a flipped bit", async () => {
    const copy = copyOf(folder);
    flipBit(join(copy, payload), MiB + 5);
    await expectRefused(await tarred(copy, []), /upper.ext4 is damaged/);
  });

  it("needs --no-verify when it is dense and no hash can prove its bytes", async () => {
    const unhashed = await Snapshot.builder("bare").fromDisk(makeDisk(), PINNED_IMAGE).create();
    const unpacked = await extracted(await saved(unhashed));
    const dense = await tarred(unpacked, []);
    await expect(checkSnapshot(dense)).rejects.toThrow(/was repacked/);
    await expectRefused(dense, /was repacked.*verify: false/);
    const loaded = await Snapshot.load(dense, undefined, { verify: false });
    expect(sha256File(diskOf(loaded))).toBe(sha256File(diskOf(unhashed)));
  });
});

describe("compression", () => {
  const halves = () => [plain.subarray(0, 5000), plain.subarray(5000)];
  const skippable = Buffer.from("502a4d18" + "04000000" + "01020304", "hex");

  it("may be gzip, in one part or several", async () => {
    await expectLoads(gzipSync(plain));
    await expectLoads(Buffer.concat(halves().map((half) => gzipSync(half))));
  });

  it("may be several zstd frames, with skippable ones between", async () => {
    await expectLoads(Buffer.concat([...halves().flatMap((half) => [skippable, compress(half)]), skippable]));
  });

  it.each([
    ["tar", () => plain],
    ["zstd", () => compress(plain)],
    ["gzip", () => gzipSync(plain)],
  ])("is refused with rubbish after the %s data", async (_, archive) => {
    for (const rubbish of ["x", "some rubbish at the end"])
      await expectRefused(Buffer.concat([archive(), Buffer.from(rubbish)]), /archive is (damaged|truncated)/);
  });
});

describe("a snapshot's folder that was tarred by hand", () => {
  it.each(["-S", "--format=gnu", "-S --format=pax", "-Sz"])(
    "loads under the folder's name after tar %s",
    async (flags) => {
      await expectLoads(await tarredFolder(original.path, flags.split(" ")));
    },
  );

  it.each(["gnu", "pax"])("loads from a long path in the %s format", async (format) => {
    const top = tempDir();
    const deep = join(top, "a".repeat(90), "b".repeat(90));
    mkdirSync(deep, { recursive: true });
    renameSync(copyOf(original.path), join(deep, "kept"));
    await expectLoads(await tarred(top, ["-S", `--format=${format}`]), "kept");
  });

  it("loads under its digest when the tar has no folder", async () => {
    const loaded = await Snapshot.load(await tarred(original.path, ["-S"], ["."]));
    expect(loaded.path).toMatch(new RegExp(`/${original.digest.slice("sha256:".length)}$`));
  });

  it("cannot pass itself off as another snapshot", async () => {
    const [copy, digest] = [copyOf(original.path), `sha256:${"1".repeat(64)}`];
    const origin = { version: 1, digest, id: "x", parent: null, layer: null };
    writeFileSync(join(copy, ".msbsnap-origin.json"), JSON.stringify(origin));
    await Snapshot.load(await tarredFolder(copy));
    await expect(Snapshot.open(digest)).rejects.toMatchObject({ code: "snapshot_not_found" });
  });

  it("is refused with a damaged disk, whichever file comes first", async () => {
    const copy = copyOf(original.path);
    flipBit(join(copy, "upper.ext4"));
    await expectRefused(await tarOf(entriesOf(copy)), /is damaged/);
    await expectRefused(await tarOf(entriesOf(copy).toReversed()), /is damaged/);
  });

  it("is refused with a disk of the wrong size, even unchecked and before its descriptor", async () => {
    const descriptor = { name: "s/snapshot.json", content: readFileSync(join(original.path, "snapshot.json")) };
    const archive = await tarOf([{ name: "s/upper.ext4", content: "short" }, descriptor]);
    await expect(loadBytes(archive, { verify: false })).rejects.toThrow(/has 5 bytes, not the recorded/);
    expect(await Snapshot.list()).toEqual([]);
  });

  it("is refused without its disk, or beside an unrelated snapshot", async () => {
    const copy = copyOf(original.path);
    rmSync(join(copy, "upper.ext4"));
    await expectRefused(await tarredFolder(copy), /without upper.ext4/);
    await makeSnapshot("one");
    await expectRefused(await tarred(join((await makeSnapshot("two")).path, "..")), /not one snapshot and its/);
  });
});

describe("a truncated archive", () => {
  const around = (offsets: number[]) => offsets.flatMap((offset) => [offset - 1, offset, offset + 1]);

  it("never loads from a plain tar, wherever it was cut", async () => {
    // Every block but the middle of the disk's data: headers, the sparse map, padding, the inventory and the end marker.
    const blocks = Array.from({ length: plain.length / 512 }, (_, block) => block * 512);
    const cuts = around([...blocks.slice(0, 9), 60 * KiB, ...blocks.slice(-8)]).slice(1);
    for (const length of [...cuts, plain.length - 1]) await expectRefused(plain.subarray(0, length), /truncated/);
  });

  it.each([
    ["zstd", (bytes: Buffer) => compress(bytes, { checksumFlag: 1 })],
    ["gzip", (bytes: Buffer) => gzipSync(bytes)],
  ])("never loads from %s, wherever it was cut", async (_, squeeze) => {
    const whole = squeeze(plain);
    for (const length of [1, 3, 4, 5, 9, 20, 1000, whole.length >> 1, -9, -8, -5, -4, -1])
      await expectRefused(fileWith(whole.subarray(0, length)), /truncated/);
    await expectRefused(squeeze(plain.subarray(0, -1024)), /truncated/);
  });

  it("is known by its missing inventory, even with a sound end marker", async () => {
    const inventoryAt = plain.lastIndexOf("archive.json\0");
    await expectRefused(Buffer.concat([plain.subarray(0, inventoryAt), Buffer.alloc(1024)]), /has no archive.json/);
  });
});

describe("a member that does not belong", () => {
  it.each<[TarEntry, RegExp]>([
    [{ name: "../escaped/upper.ext4" }, /points outside/],
    [{ name: "files/../../upper.ext4" }, /points outside/],
    [{ name: "/upper.ext4" }, /points outside/],
    [{ name: "upper.ext4", pax: { "GNU.sparse.name": "../upper.ext4" } }, /points outside/],
    [{ name: "upper.ext4", type: "symlink", linkname: "elsewhere" }, /not a regular file/],
    [{ name: "upper.ext4", type: "link", linkname: "archive.json" }, /not a regular file/],
    [{ name: "upper.ext4", type: "block-device" }, /not a regular file/],
    [{ name: "upper.ext4", type: "character-device" }, /not a regular file/],
    [{ name: "upper.ext4", type: "fifo" }, /not a regular file/],
    [{ name: "./archive.json", content: "{}" }, /there twice/],
    [{ name: "notes.txt" }, /no part of a snapshot/],
    [{ name: "\u001b[2J" }, /"\\u001b\[2J" is no part/],
    [{ name: "other/upper.ext4", content: "x" }, /not in its inventory/],
    [{ name: `images/layers/sha256_${"0".repeat(64)}.erofs`, content: "x" }, /not in its inventory/],
  ])("is refused, with nothing changed: %j", async (entry, message) => {
    await expectRefused(await tarOf([entry, ...entriesOf(folder)]), message);
    await expectRefused(await tarOf([...entriesOf(folder), entry]), message);
  });

  it.each([
    ["overlaps", [0, 1024, 512, 512]],
    ["descends", [4096, 512, 0, 512]],
    ["ends past the file", [MiB, 512]],
    ["is finer than tar's blocks", [0, 1, 2, 1]],
  ])("is refused when its sparse map %s", async (_, [offset, length, ...second]) => {
    const runs = [{ offset, length }, ...(second.length > 0 ? [{ offset: second[0], length: second[1] }] : [])];
    await expectRefused(sparseMember("s/upper.ext4", 64 * KiB, runs), /sparse map is not valid/);
  });
});

describe("an inventory that disagrees with the members", () => {
  type Edit = Parameters<typeof editJson>[1];
  const other = `sha256:${"0".repeat(64)}`;

  it.each<[string, Edit, RegExp, string?]>([
    ["another head", (it) => (it.head = other), /not one snapshot/],
    ["an entry twice", (it) => it.entries.push(it.entries[0]), /lists a member twice/],
    ["an absent member", (it) => it.entries.push({ ...it.entries[0], path: "x" }), /which it lacks/],
    ["no hash for the disk", (it) => (it.entries[0].integrity = null), /disagree on the hash/],
    ["no transport hash", (it) => delete it.entries[0].transport_integrity, /no transport hash/],
    ["a wrong transport hash", (it) => (it.entries[0].transport_integrity = it.entries[1].transport_integrity), /hash/],
    ["an unknown requirement", (it) => it.requires.push("encryption-v9"), /requires "encryption-v9"/, "unsupported"],
  ])("is refused: %s", async (_, edit, message, code) => {
    const copy = await extracted(fileWith(plain, "base.tar"));
    editJson(join(copy, "archive.json"), edit);
    await expectRefused(await tarred(copy), message, code);
  });

  it("is refused when the descriptor was edited, whether or not its length changed", async () => {
    for (const ref of ["localhost/tiny:tesT", "localhost/other"]) {
      const copy = copyOf(folder);
      const descriptor = join(copy, "snapshots", readdirSync(join(copy, "snapshots"))[0], "snapshot.json");
      editJson(descriptor, (it) => (it.image.ref = ref));
      await expectRefused(await tarred(copy), /archive is damaged/);
    }
  });

  it("cannot name a place outside the store", async () => {
    const copy = copyOf(folder);
    const inventory = join(copy, "archive.json");
    writeFileSync(inventory, readFileSync(inventory, "utf8").replace('"base"', '"../../escaped"'));
    const loaded = await Snapshot.load(await tarred(copy));
    expect(loaded.path).toMatch(/\/snapshots\/[0-9a-f]{64}$/);
    expect(loaded.toJSON().notes).toEqual([expect.stringContaining("cannot be used here")]);
  });
});
