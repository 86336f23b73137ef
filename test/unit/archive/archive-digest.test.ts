import { createReadStream, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { checkSnapshot, inspectSnapshot, saveArchive, type SaveOpts, Snapshot } from "../../../src/sdk/index.js";
import { extracted, fileWith, tarred, tarredFolder } from "../../support/archives.js";
import { diskOf, flipBit, KiB, makeDisk, makeSnapshot, noise, PINNED_IMAGE, smallLayout } from "../../support/disks.js";
import { cacheFakeImage, FAKE_IMAGE } from "../../support/fake-builder.js";
import { currentHome, fixture, tempDir, useHome } from "../../support/home.js";
import { cli, cliJson } from "../../support/process.js";

const unhashed = (name: string) =>
  Snapshot.builder(name)
    .fromDisk(makeDisk(smallLayout(name)), PINNED_IMAGE)
    .create();

async function save(snapshot: Snapshot, options?: SaveOpts) {
  const path = join(tempDir(), "out.tar");
  return { ...(await saveArchive(snapshot, path, options)), path };
}

async function withImage() {
  cacheFakeImage();
  const snapshot = await Snapshot.builder("a").fromDisk(makeDisk(), FAKE_IMAGE).recordIntegrity().create();
  return save(snapshot, { withImage: true });
}

async function renamed(archive: string, from: string, to: string) {
  const folder = await extracted(archive);
  const inventory = join(folder, "archive.json");
  writeFileSync(inventory, readFileSync(inventory, "utf8").replace(`"${from}"`, `"${to}"`));
  return tarred(folder);
}

async function expectUncovered(archive: string, digest: string, what: RegExp, verify?: boolean) {
  useHome();
  await expect(Snapshot.load(archive, undefined, { expect: digest, verify })).rejects.toMatchObject({
    code: "unrecorded",
    message: expect.stringMatching(what),
  });
  expect(readdirSync(currentHome())).toEqual([]);
  await Snapshot.load(archive, undefined, { expect: digest, verify, allowUnrecorded: true });
}

describe("an archive digest", () => {
  it("is the same from save, verify and inspect, for a file, a stream and any compression", async () => {
    const snapshot = await makeSnapshot("a");
    const { path, archiveDigest } = await save(snapshot);
    const stream = new PassThrough();
    const [streamed, bytes] = await Promise.all([saveArchive(snapshot, stream), buffer(stream)]);
    expect(streamed.archiveDigest).toBe(archiveDigest);
    for (const archive of [path, fileWith(bytes), fileWith(gzipSync(readFileSync(path)))]) {
      expect((await checkSnapshot(archive)).archiveDigest).toBe(archiveDigest);
      expect((await inspectSnapshot(createReadStream(archive))).archiveDigest).toBe(archiveDigest);
    }
  });

  it("stays what it was for a stored archive", async () => {
    expect((await inspectSnapshot(fixture("0.7.2-plain.msb"))).archiveDigest).toBe(
      "sha256:cdf521924afdc1af44d665ff7cf152d2c566c51afd30582f4a0c58ef95fd639f",
    );
  });

  it("covers an unhashed disk, ancestors, a delta and an image", async () => {
    const parent = await unhashed("parent");
    const child = await makeSnapshot("child", undefined, (builder) => builder.parent(parent));
    const archives = [
      await save(child, { withParents: true }),
      await save(child, { since: parent }),
      await withImage(),
    ];
    useHome();
    for (const { path, archiveDigest, digest } of archives) {
      expect((await checkSnapshot(path, { expect: archiveDigest })).status).toBe("verified");
      expect((await Snapshot.load(path, undefined, { expect: archiveDigest })).digest).toBe(digest);
    }
  });

  it("lets no changed bit alter what is installed, even when hashes are not checked", async () => {
    const disk = makeDisk({ size: 16 * KiB, writes: [{ offset: 8 * KiB, bytes: noise(4 * KiB) }] });
    const snapshot = await Snapshot.builder("a").fromDisk(disk, PINNED_IMAGE).create();
    // With no inventory, nothing else in the archive could show the change.
    const sound = readFileSync(await tarredFolder(snapshot.path, ["-S", "--blocking-factor=1"]));
    const { archiveDigest } = await inspectSnapshot(fileWith(sound));
    const property = fc.asyncProperty(fc.nat(sound.length - 1), async (at) => {
      const altered = Buffer.from(sound);
      altered[at] ^= 1;
      const loading = Snapshot.load(fileWith(altered), tempDir(), { expect: archiveDigest, verify: false });
      const loaded = await loading.catch((error) => void expect(error).toHaveProperty("hint"));
      if (!loaded) return;
      expect(loaded).toMatchObject({ name: "a", digest: snapshot.digest });
      expect(readFileSync(diskOf(loaded)).equals(readFileSync(disk))).toBe(true);
    });
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });

  it("covers the name, in an inventory or in a folder's path", async () => {
    const snapshot = await makeSnapshot("mine");
    const { path, archiveDigest } = await save(snapshot);
    await expect(checkSnapshot(await renamed(path, "mine", "prod"), { expect: archiveDigest })).rejects.toThrow(
      /not the expected/,
    );
    const digestAs = async (name: string) =>
      (await inspectSnapshot(await tarredFolder(snapshot.path, ["-S", `--transform=s/mine/${name}/`]))).archiveDigest;
    expect(await digestAs("prod")).not.toBe(await digestAs("mine"));
  });

  it("is printed by the commands, whose status is 5 for what a snapshot's digest leaves uncovered", async () => {
    const { path, digest, archiveDigest } = await withImage();
    const [again, [verified], inspected] = await Promise.all([
      cliJson(["save", "a", join(tempDir(), "again.tar.zst"), "--with-image"]),
      cliJson(["verify", path, "--expect", archiveDigest]),
      cliJson(["inspect", path]),
    ]);
    expect([again, verified, inspected].map((result) => result.archive_digest)).toEqual(Array(3).fill(archiveDigest));
    useHome();
    expect((await cli(["verify", path, "--expect", digest])).stdout).toContain(": not wholly covered (");
    for (const command of ["verify", "load"]) {
      expect((await cli([command, path, "--expect", digest])).status).toBe(5);
      expect((await cli([command, path, "--expect", digest, "--allow-unrecorded"])).status).toBe(0);
    }
  });
});

describe("a snapshot's digest", () => {
  it("covers a chain of hashed disks, but not the names of its ancestors", async () => {
    const parent = await makeSnapshot("parent");
    const child = await makeSnapshot("child", undefined, (builder) => builder.parent(parent));
    const chain = await tarred(join(currentHome(), "snapshots"), ["-S"], ["parent", "child"]);
    useHome();
    expect((await checkSnapshot(chain, { expect: child.digest })).status).toBe("verified");
    await Snapshot.load(chain, undefined, { expect: child.digest });
    expect((await Snapshot.list()).map(({ name }) => name)).toEqual(["child", null]);
  });

  it("does not cover an image", async () => {
    const { path, digest } = await withImage();
    await expectUncovered(path, digest, /the layers of image localhost\/fake/);
  });

  it("does not cover an unhashed disk, its own or an ancestor's", async () => {
    const parent = await unhashed("parent");
    const child = await makeSnapshot("child", undefined, (builder) => builder.parent(parent));
    for (const { path, digest } of [await save(parent), await save(child, { withParents: true })])
      await expectUncovered(path, digest, new RegExp(`the disk of ${parent.digest.slice(0, 19)}`));
  });

  it("does not cover a disk whose hash is not checked", async () => {
    const snapshot = await makeSnapshot("a");
    flipBit(diskOf(snapshot));
    await expectUncovered(await tarredFolder(snapshot.path), snapshot.digest, /the disk of/, false);
  });

  it("of msb 0.7 covers neither ancestors nor labels", async () => {
    for (const [name, what] of [
      ["0.7.2-parents.msb", /the ancestor/],
      ["0.7.2-plain.msb", /the labels/],
    ] as const) {
      await expectUncovered(fixture(name), (await inspectSnapshot(fixture(name))).digest, what);
    }
  });

  it("does not let the archive's name choose which snapshot is replaced", async () => {
    const { path, digest } = await save(await makeSnapshot("mine"));
    const archive = await renamed(path, "mine", "prod");
    useHome();
    const prod = await makeSnapshot("prod");
    await expect(Snapshot.load(archive, undefined, { expect: digest, force: true })).rejects.toThrow(/`name`/);
    expect((await Snapshot.open("prod")).digest).toBe(prod.digest);
    await Snapshot.load(archive, undefined, { expect: digest, force: true, name: "prod" });
    expect((await Snapshot.open("prod")).digest).toBe(digest);
  });
});
