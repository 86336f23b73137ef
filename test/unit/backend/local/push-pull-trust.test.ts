// What a pull takes on a remote's word, and where a push may write.
import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { beforeEach, describe, expect, test } from "vitest";
import { sha256Of } from "../../../../src/artifact/digest.js";
import { FACTS_FILE } from "../../../../src/artifact/file-names.js";
import { recordOfFields, recordText } from "../../../../src/remote/record.js";
import { checkSnapshot, pull, push, Snapshot } from "../../../../src/sdk/index.js";
import { editJson } from "../../../support/archives.js";
import { diskOf, flipBit, makeSnapshot, PINNED_IMAGE } from "../../../support/disks.js";
import { currentHome, fixture, tempDir, useHome } from "../../../support/home.js";
import { cacheLayeredImage, erofsOf, snapshotOnLayeredImage } from "../../../support/images.js";
import { cli, cliJson } from "../../../support/process.js";
import { expectSame, filesUnder, folderRemote, makeChain, recordKey, snapshotFiles } from "../../../support/remotes.js";

let url: string;
beforeEach(() => void ({ url } = folderRemote()));

const cacheFiles = () => filesUnder(join(currentHome(), "cache"));
const readKey = (key: string, remote = url) => JSON.parse(readFileSync(join(remote, key), "utf8"));
/** As someone who can write to the remote would: with a checksum that fits. */
const forge = (snapshot, change: object) =>
  writeFileSync(
    join(url, recordKey(snapshot)),
    recordText(recordOfFields({ ...readKey(recordKey(snapshot)), ...change })),
  );

/** Has a snapshot's record point to the blocks of another disk. Gives the root of that. */
async function swapDisk(snapshot, disk: string) {
  const other = await Snapshot.builder("other").fromDisk(disk, PINNED_IMAGE).create();
  await push(other, url);
  const { packs, map, files } = readKey(recordKey(other));
  forge(snapshot, { packs, map, image: null });
  return files;
}

async function expectNothingPulled(reference: string, options: object, code = "snapshot_integrity") {
  useHome();
  await expect(pull(url, reference, options)).rejects.toMatchObject({ code });
  expect([snapshotFiles(), cacheFiles()]).toEqual([[], []]);
}

async function pushedWithImage(options = {}) {
  const files = cacheLayeredImage();
  const base = await snapshotOnLayeredImage("base", options);
  return { ...files, base, pin: (await push(base, url)).archiveDigest };
}

describe("the archive digest of a push", () => {
  test("is the same again, after a repair, on another remote and from a home that pulled it", async () => {
    const { base, pin } = await pushedWithImage({ integrity: false });
    for (const [remote, options] of [[url], [url, { resend: true }], [folderRemote().url]] as const)
      expect((await push(base, remote, options)).archiveDigest).toBe(pin);
    useHome();
    expectSame(await pull(url, "base", { expect: pin }), base);
    expect((await checkSnapshot("base")).missing).toEqual([]);
    expect((await cliJson(["push", "base", url])).archive_digest).toBe(pin);
    expect((await pull(url, base.digest, { expect: pin })).notes).toEqual(["base was here already"]);
  });

  test.for(["layer", "manifestFile"])("refuses an image with another %s, whatever its record says", async (part) => {
    const { base, pin } = await pushedWithImage();
    const { image } = readKey(recordKey(base));
    useHome();
    const path = cacheLayeredImage()[part];
    if (part === "layer") flipBit(path, 50_000);
    else writeFileSync(path, readFileSync(path, "utf8").replace("/bin/sh", "/bin/xx"));
    // A copy that nothing proves does not take the place of a sound one.
    expect((await push(base.path, url, { resend: true })).notes).toEqual([expect.stringContaining("differs")]);
    expect(readKey(recordKey(base)).image).toEqual(image);
    rmSync(join(url, recordKey(base)));
    await push(base.path, url);
    const other = readKey(recordKey(base)).image;
    for (const claim of [other, { ...other, content: image.content }, image]) {
      forge(base, { image: claim });
      await expectNothingPulled("base", { expect: pin });
    }
  });

  test("refuses another disk under the same descriptor, whatever its record says", async () => {
    const [base] = await makeChain(1, { integrity: false });
    const pin = (await push(base, url)).archiveDigest;
    const disk = join(tempDir(), "forged");
    cpSync(diskOf(base), disk);
    flipBit(disk);
    const files = await swapDisk(base, disk);
    for (const options of [{}, { expect: pin }]) await expectNothingPulled("link0", options);
    forge(base, { files });
    await expectNothingPulled("link0", { expect: pin });
    // Nor does it pass for the repair of a copy whose root was kept.
    useHome(dirname(dirname(base.path)));
    flipBit(diskOf(base), 100);
    await expect(pull(url, "link0")).rejects.toMatchObject({ code: "snapshot_integrity" });
  });

  test("refuses another name", async () => {
    const { base, pin } = await pushedWithImage();
    cpSync(join(url, "names/base.json"), join(url, "names/other.json"));
    await expectNothingPulled("other", { expect: pin });
    forge(base, { name: "other" });
    await expectNothingPulled(base.digest, { expect: pin });
    expect((await pull(url, "base", { expect: pin, name: "mine" })).name).toBe("mine");
  });

  test("leaves out an image that was not pushed, or that differs on the remote", async () => {
    const { base } = await pushedWithImage();
    const without = await push(base, url, { image: false });
    useHome();
    cacheLayeredImage("second");
    expect(await push(base.path, url)).toMatchObject({
      archiveDigest: without.archiveDigest,
      notes: [expect.stringMatching(/does not cover its image/)],
    });
    await expectNothingPulled("base", { expect: without.archiveDigest }, "unrecorded");
  });

  test("works on a remote whose records are older than it", async () => {
    cpSync(fixture("remote-v1"), url, { recursive: true });
    const { archiveDigest, notes } = await push(await pull(url, "app"), folderRemote().url);
    expect(notes).toEqual([]);
    useHome();
    expect((await checkSnapshot(await pull(url, "app", { expect: archiveDigest }))).missing).not.toContainEqual(
      expect.stringContaining("image"),
    );
  });
});

describe("a snapshot's own digest", () => {
  test("does not cover its image, which comes only when that is allowed", async () => {
    const { base } = await pushedWithImage();
    await expectNothingPulled("base", { expect: base.digest }, "unrecorded");
    expect((await cli(["pull", url, "base", "--expect", base.digest])).status).toBe(5);
    expectSame(await pull(url, "base", { expect: base.digest, image: false }), base);
    expect((await cli(["pull", url, "base", "--expect", base.digest, "--allow-unrecorded"])).status).toBe(0);
    expect((await checkSnapshot("base")).missing).toEqual([]);
  });

  test("does not cover a disk that has no recorded hash", async () => {
    const [base] = await makeChain(1, { integrity: false });
    await push(base, url);
    await expectNothingPulled("link0", { expect: base.digest }, "unrecorded");
    expectSame(await pull(url, "link0", { expect: base.digest, allowUnrecorded: true }), base);
  });
});

describe("the image of a pull", () => {
  test("is the one that the descriptor names, whatever the record has", async () => {
    const { base } = await pushedWithImage();
    const [other] = await makeChain(1);
    await push(other, url);
    const { small_files: smallFiles, digest } = readKey(recordKey(other));
    writeFileSync(join(url, recordKey(other)), readFileSync(join(url, recordKey(base))));
    await expectNothingPulled("link0", {});
    forge(other, { small_files: smallFiles, digest });
    useHome();
    await expect(pull(url, "link0")).rejects.toThrow(/its image does not have the recorded hash/);
    expect(cacheFiles()).toEqual([]);
  });

  test.for([
    ["emptied", (path) => truncateSync(path, 0)],
    ["rotted", (path) => flipBit(path, 50_000)],
  ] as const)("mends a layer that was %s, which no push sends", async ([, damage]) => {
    const { base, layer } = await pushedWithImage();
    const keys = filesUnder(url);
    damage(layer);
    await expect(push(base, url, { resend: true })).rejects.toThrow(/base image .* is damaged/);
    await expect(push(base, folderRemote().url)).rejects.toThrow(/base image .* is damaged/);
    expect(filesUnder(url)).toEqual(keys);
    await pull(url, "base");
    expect(readFileSync(layer).equals(erofsOf("layer "))).toBe(true);
  });
});

test("a disk that rotted is not pushed, and is mended by a pull, though its descriptor has no hash", async () => {
  const [base] = await makeChain(1, { integrity: false });
  flipBit(diskOf(base));
  await expect(push(base, url)).rejects.toThrow(/is damaged/);
  expect(filesUnder(url)).toEqual(["layout.json"]);
  flipBit(diskOf(base));
  await push(base, url);
  flipBit(diskOf(base));
  expect((await pull(url, base.digest)).notes?.join()).toMatch(/replaced the damaged copy/);
});

test("a recorded SHA-256 is checked by push and by pull", async () => {
  const [{ path }] = await makeChain(1, { integrity: false });
  const [descriptor, disk] = ["snapshot.json", "upper.ext4"].map((file) => join(path, file));
  rmSync(join(path, FACTS_FILE));
  const integrity = { algorithm: "sha256", digest: sha256Of(readFileSync(disk)) };
  editJson(descriptor, (json) => (json.state.upper.integrity = integrity));
  const { digest } = await push(path, url);
  flipBit(disk);
  await expect(push(path, folderRemote().url)).rejects.toThrow(/is damaged/);

  forge({ digest }, { files: await swapDisk({ digest }, disk) });
  await expectNothingPulled("link0", { expect: digest });
});

test("a recorded Merkle root counts, whatever the record says", async () => {
  const [base] = await makeChain(1);
  await push(base, url);
  flipBit(diskOf(base));
  forge(base, { files: await swapDisk(base, diskOf(base)) });
  await expectNothingPulled("link0", {});
});

describe("a drive that is not mounted", () => {
  const absent = { code: "file_not_found", message: expect.stringContaining("create") };

  test("gets no folders", async () => {
    const [base, media] = [await makeSnapshot("base"), tempDir()];
    const remote = join(media, "usb/backups");
    await expect(push(base, remote)).rejects.toMatchObject(absent);
    expect(existsSync(join(media, "usb"))).toBe(false);
    expect((await cli(["push", "base", relative(process.cwd(), remote), "--create"])).status).toBe(0);
  });

  test.for(["push", "pull"])("is known from an earlier %s, also by its empty mount point", async (use) => {
    await push(await makeSnapshot("base"), url);
    if (use === "pull") useHome();
    if (use === "pull") await pull(url, "base");
    renameSync(url, `${url}.unplugged`);
    await expect(push("base", url)).rejects.toMatchObject(absent);
    mkdirSync(url);
    await expect(push("base", url)).rejects.toMatchObject(absent);
    expect(filesUnder(url)).toEqual([]);
    expect((await push("base", url, { create: true })).sent).toBe("whole");
  });
});
