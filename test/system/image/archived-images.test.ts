import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { checkSnapshot, Snapshot } from "../../../src/sdk/index.js";
import { expectRefused, extracted, saved, tarred } from "../../support/archives.js";
import { flipBit, makeDisk } from "../../support/disks.js";
import { currentHome, tempDir, useHome } from "../../support/home.js";
import { IMAGE, loadTinyImage, msb } from "../../support/msb.js";
import { cli } from "../../support/process.js";

const firstIn = (root: string, folder: string, ending: string) =>
  join(root, folder, readdirSync(join(root, folder)).find((name) => name.endsWith(ending)) as string);
const vmdk = () => readFileSync(firstIn(currentHome(), "cache/vmdk", ".vmdk"), "utf8");
const notesOf = async (archive: string) => (await Snapshot.load(archive)).toJSON().notes?.join();

async function snapshotOnImage(name = "base") {
  useHome();
  await loadTinyImage();
  return Snapshot.builder(name).fromDisk(makeDisk(), IMAGE).recordIntegrity().create();
}

async function savedByMsb(name: string) {
  const archive = join(tempDir(), "out.tar.zst");
  await msb(["snapshot", "save", (await snapshotOnImage(name)).path, archive, "--with-image"]);
  return archive;
}

describe("an archive's image", () => {
  it("is installed with a VMDK for the receiving home, and reported", async () => {
    const archive = await savedByMsb("base");
    const [sender, written] = [currentHome(), vmdk()];
    renameSync(sender, join(tempDir(), "moved"));
    useHome();
    expect((await cli(["load", archive])).stderr).toContain(`installed image ${IMAGE}`);
    expect(vmdk()).toBe(written.replaceAll(sender, currentHome()));
  });

  it("names no path of the sender's, so it also works where msb itself installs it", async () => {
    const archive = await saved(await snapshotOnImage(), "out.tar", { withImage: true });
    expect(readFileSync(archive).includes(currentHome())).toBe(false);
    useHome();
    await msb(["snapshot", "load", archive]);
    const extents = [...vmdk().matchAll(/FLAT "(.+)"/g)].map(([, path]) => resolve(currentHome(), "cache/vmdk", path));
    expect(extents.map(existsSync)).toEqual([true, true, true]);
  });

  it("is reused when it is cached, whichever home it comes from", async () => {
    const archives = [await savedByMsb("a"), await savedByMsb("b")];
    await snapshotOnImage();
    const before = vmdk();
    for (const archive of archives) expect(await notesOf(archive)).toContain("was already cached");
    expect(vmdk()).toBe(before);
  });

  it("is refused when a layer or its metadata changed on the way", async () => {
    const archive = await saved(await snapshotOnImage(), "out.tar", { withImage: true });
    for (const [folder, ending] of Object.entries({ layers: ".erofs", manifests: ".json" })) {
      const unpacked = await extracted(archive);
      flipBit(firstIn(unpacked, `images/${folder}`, ending), 100);
      await expectRefused(await tarred(unpacked), /does not have the hash in its inventory/);
    }
  });

  it("is said to be unchecked where msb records no hash, and never replaces the cached files", async () => {
    const snapshot = await snapshotOnImage();
    flipBit(firstIn(currentHome(), "cache/layers", ".erofs"), 5000);
    expect((await checkSnapshot(snapshot)).notChecked.join()).toMatch(/layers of .*msb records no hash/);
    const archive = await saved(snapshot, "out.tar", { withImage: true });
    expect((await checkSnapshot(archive)).notChecked.join()).toMatch(/layers of /);

    await snapshotOnImage("other");
    const layer = firstIn(currentHome(), "cache/layers", ".erofs");
    const before = readFileSync(layer);
    expect(await notesOf(archive)).toMatch(/kept the cached image.*one may be damaged/);
    expect(readFileSync(layer).equals(before)).toBe(true);
  });

  it.for(["0.6.18", "0.7.2"] as const)("of msb %s is sound until its superblock changes", async (version) => {
    await loadTinyImage("tiny", version);
    const snapshot = await Snapshot.builder("base").fromDisk(makeDisk(), IMAGE).recordIntegrity().create();
    expect((await checkSnapshot(snapshot)).missing).toEqual([]);
    flipBit(firstIn(currentHome(), "cache/fsmeta", ".erofs"), 2000);
    await expect(saved(snapshot, "out.tar", { withImage: true })).rejects.toThrow(/damaged superblock/);
  });

  it("is sound again once msb has built it anew", async () => {
    const snapshot = await snapshotOnImage();
    const layer = firstIn(currentHome(), "cache/layers", ".erofs");
    flipBit(layer, 5000);
    await Snapshot.reindex();
    await msb(["image", "rm", IMAGE]);
    await loadTinyImage();
    expect((await checkSnapshot(snapshot)).missing).toEqual([]);
    await saved(snapshot, "out.tar", { withImage: true });
  });

  it("is installed where the layers are on another filesystem", async () => {
    const archive = await saved(await snapshotOnImage(), "out.tar", { withImage: true });
    const elsewhere = mkdtempSync("/dev/shm/msbsnap-");
    onTestFinished(() => rmSync(elsewhere, { recursive: true }));
    mkdirSync(join(useHome(), "cache"));
    symlinkSync(elsewhere, join(currentHome(), "cache/layers"));
    expect(statSync(elsewhere).dev).not.toBe(statSync(currentHome()).dev);
    expect((await checkSnapshot(await Snapshot.load(archive))).missing).toEqual([]);
    expect(readdirSync(elsewhere).filter((name) => name.endsWith(".erofs"))).toHaveLength(2);
  });

  it("is not saved when its configuration does not have the pinned digest", async () => {
    const snapshot = await snapshotOnImage();
    const folder = join(currentHome(), "cache/manifests");
    // Under its tag, and under its digest.
    for (const metadata of readdirSync(folder).flatMap((name) => (name.endsWith(".json") ? join(folder, name) : [])))
      writeFileSync(metadata, readFileSync(metadata, "utf8").replaceAll("/bin/sh", "/bin/xx"));
    await expect(saved(snapshot, "out.tar", { withImage: true })).rejects.toMatchObject({ code: "image_not_found" });
  });

  it("is reported missing once msb has removed it", async () => {
    const snapshot = await snapshotOnImage();
    expect((await checkSnapshot(snapshot)).missing).toEqual([]);
    await msb(["image", "rm", IMAGE]);
    expect((await checkSnapshot(snapshot)).missing).toEqual([expect.stringContaining(`base image ${IMAGE}`)]);
    await expect(saved(snapshot, "out.tar", { withImage: true })).rejects.toThrow(/base image .* is missing/);
  });
});
