// What a pull takes on a remote's word, and where a push may write.
import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { beforeEach, describe, expect, test } from "vitest";
import { sha256Of } from "../../../../src/artifact/digest.js";
import { FACTS_FILE } from "../../../../src/artifact/file-names.js";
import { rootOfFile } from "../../../../src/artifact/integrity.js";
import { checkSnapshot, pull, push, Snapshot } from "../../../../src/sdk/index.js";
import { editJson, saved } from "../../../support/archives.js";
import { diskOf, flipBit, makeSnapshot } from "../../../support/disks.js";
import { currentHome, fixture, tempDir, useHome } from "../../../support/home.js";
import { cacheLayeredImage, erofsOf, snapshotOnLayeredImage } from "../../../support/images.js";
import { cli, cliJson } from "../../../support/process.js";
import { expectSame, filesUnder, folderRemote, makeChain, recordKey, snapshotFiles } from "../../../support/remotes.js";

let url: string;
beforeEach(() => void ({ url } = folderRemote()));

const cacheFiles = () => filesUnder(join(currentHome(), "cache"));
const readKey = (key: string, remote = url) => JSON.parse(readFileSync(join(remote, key), "utf8"));
const editKey = (key: string, change: object) =>
  writeFileSync(join(url, key), JSON.stringify({ ...readKey(key), ...change }));
const imageKey = () => filesUnder(url).find((key) => key.startsWith("images/")) as string;

/** Has the record at `key` point to other bytes. */
function swapArchive(key: string, archive: string) {
  const bytes = readFileSync(archive);
  writeFileSync(join(url, readKey(key).archive), bytes);
  editKey(key, { bytes: bytes.length });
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
    const { content } = readKey(imageKey());
    useHome();
    const path = cacheLayeredImage()[part];
    if (part === "layer") flipBit(path, 50_000);
    else writeFileSync(path, readFileSync(path, "utf8").replace("/bin/sh", "/bin/xx"));
    await push(base.path, url, { resend: true });
    for (const claim of [readKey(imageKey()).content, content, undefined]) {
      editKey(imageKey(), { content: claim });
      await expectNothingPulled("base", { expect: pin });
    }
  });

  test("refuses another disk under the same descriptor, whatever its record says", async () => {
    const { base, pin } = await pushedWithImage({ integrity: false });
    const forged = join(tempDir(), "base");
    mkdirSync(forged);
    for (const file of ["snapshot.json", "upper.ext4"]) cpSync(join(base.path, file), join(forged, file));
    flipBit(join(forged, "upper.ext4"));
    const other = folderRemote().url;
    await push(forged, other);
    const { archive, root } = readKey(recordKey(base), other);
    swapArchive(recordKey(base), join(other, archive));
    for (const options of [{}, { expect: pin }]) await expectNothingPulled("base", options);
    editKey(recordKey(base), { root });
    await expectNothingPulled("base", { expect: pin });
    // Nor does it pass for the repair of a copy whose root was kept.
    useHome(dirname(dirname(base.path)));
    flipBit(diskOf(base), 100);
    await expect(pull(url, "base")).rejects.toMatchObject({ code: "snapshot_integrity" });
  });

  test("refuses another name", async () => {
    const { base, pin } = await pushedWithImage();
    cpSync(join(url, "names/base.json"), join(url, "names/other.json"));
    await expectNothingPulled("other", { expect: pin });
    editKey(recordKey(base), { name: "other" });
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

  test("pins a delta without installing the ancestors that the remote names", async () => {
    const chain = await makeChain(3, { integrity: false });
    const pins = [];
    for (const link of chain) pins.push((await push(link, url)).archiveDigest);
    useHome();
    expectSame(await pull(url, "link2", { expect: pins[2] }), chain[2]);
    expect(new Set(snapshotFiles().map((path) => path.split("/")[0]))).toEqual(new Set(["link2"]));
    useHome();
    await pull(url, "link0");
    expectSame(await pull(url, "link2", { expect: pins[2] }), chain[2]);
    expect(await Snapshot.list()).toHaveLength(2);
  });

  test("works on a remote whose records are older than it", async () => {
    cpSync(fixture("remote-v1"), url, { recursive: true });
    const { archiveDigest, sent, notes } = await push(await pull(url, "app"), url);
    expect([sent, notes]).toEqual(["nothing", []]);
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
  test("has the descriptor's tag and digest, not the record's", async () => {
    const { base } = await pushedWithImage();
    const before = cacheFiles();
    editKey(recordKey(base), { image: { ref: "alpine", manifestDigest: `sha256:${"1".repeat(64)}` } });
    useHome();
    await pull(url, "base");
    expect(cacheFiles()).toEqual(before);
  });

  test("does not come in the snapshot's archive", async () => {
    const { base } = await pushedWithImage();
    swapArchive(recordKey(base), await saved(base, "out.tar.zst", { withImage: true }));
    await expectNothingPulled("base", { image: false });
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
  expect(filesUnder(url)).toEqual([]);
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

  swapArchive(recordKey({ digest }), await saved(path, "out.tar.zst", { verify: false }));
  editKey(recordKey({ digest }), { root: await rootOfFile(disk, "hashing", {}) });
  await expectNothingPulled("link0", { expect: digest });
});

describe("a drive that is not mounted", () => {
  const absent = { code: "file_not_found", message: expect.stringContaining("--create") };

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
