import {
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, relative } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { sha256Of } from "../../../src/artifact/digest.js";
import { erofsFault, HEAD_BYTES } from "../../../src/image/erofs-form.js";
import { rememberedHash, rememberHash } from "../../../src/image/hashes.js";
import { currentSettings } from "../../../src/msb/home.js";
import { checkSnapshot, Snapshot } from "../../../src/sdk/index.js";
import { expectRefused, saved } from "../../support/archives.js";
import { flipBit } from "../../support/disks.js";
import { currentHome, fixture, tempDir, useHome } from "../../support/home.js";
import { cacheLayeredImage, erofsOf, snapshotOnLayeredImage } from "../../support/images.js";
import { must } from "../../support/process.js";
import { filesUnder } from "../../support/remotes.js";

const savedWithImage = (options = {}) => saved("base", "out.tar", { withImage: true, ...options });
const missing = async () => (await checkSnapshot("base")).missing.join();
const notesOf = async (archive, options?) => (await Snapshot.load(archive, undefined, options)).toJSON().notes?.join();
const rot = (path: string) => flipBit(path, 50_000);

async function homeWithImage(build?: string) {
  useHome();
  const files = cacheLayeredImage(build);
  await snapshotOnLayeredImage();
  return files;
}

const MALFORMED: Array<[string, (path: string) => void]> = [
  ["empty", (path) => truncateSync(path, 0)],
  ["cut short", (path) => truncateSync(path, 8192)],
  ["too long", (path) => truncateSync(path, 1 << 20)],
  ["all zeros", (path) => writeFileSync(path, Buffer.alloc(statSync(path).size))],
];

describe.for(MALFORMED)("a layer that is %s", ([, damage]) => {
  test("is neither saved nor called present, though it was never read", async () => {
    damage((await homeWithImage()).layer);
    await expect(savedWithImage()).rejects.toMatchObject({ code: "snapshot_integrity" });
    expect(await missing()).toMatch(/is damaged/);
  });

  test("is not installed from an archive, and replaces nothing", async () => {
    damage((await homeWithImage()).layer);
    const archive = await savedWithImage({ verify: false });
    await expect(checkSnapshot(archive)).rejects.toThrow(/image is damaged/);
    await expectRefused(archive, /image is damaged/);
    expect(await notesOf(archive, { verify: false })).toMatch(/left out the damaged image/);
    expect(filesUnder(join(currentHome(), "cache"))).toEqual([]);
    useHome();
    const { layer } = cacheLayeredImage();
    expect(await notesOf(archive)).toMatch(/kept the cached image/);
    expect(readFileSync(layer).equals(erofsOf("layer "))).toBe(true);
  });
});

test.for([...MALFORMED, ["rotted", rot] as const])(
  "a sound archive replaces a layer that is %s",
  async ([, damage]) => {
    const { layer } = await homeWithImage();
    const archive = await savedWithImage();
    damage(layer);
    const { ino } = statSync(layer);
    expect(await notesOf(archive)).toMatch(/replaced the damaged layers\//);
    expect(readFileSync(layer).equals(erofsOf("layer "))).toBe(true);
    expect(statSync(layer).ino).not.toBe(ino);
    expect(await missing()).toBe("");
  },
);

describe("the hash of an image file", () => {
  test.for(["save", "load", "reindex"])("is remembered by %s, and then held to", async (first) => {
    let { layer } = await homeWithImage();
    if (first === "reindex") await Snapshot.reindex();
    else {
      const [archive, file] = [await savedWithImage(), relative(currentHome(), layer)];
      if (first === "load") layer = join(useHome(), file);
      if (first === "load") await Snapshot.load(archive);
    }
    expect((await checkSnapshot("base")).checked.join()).toMatch(/layers of the base image/);
    rot(layer);
    expect(await missing()).toMatch(/no longer has the hash/);
    await expect(savedWithImage()).rejects.toThrow(/no longer has the hash/);
    await Snapshot.reindex();
    expect(await missing()).toMatch(/no longer has the hash/);
  });

  test("is not remembered by verify, or by a save that checks nothing", async () => {
    await homeWithImage();
    expect((await checkSnapshot("base")).notChecked.join()).toMatch(/layers of the base image/);
    await savedWithImage({ verify: false });
    expect(existsSync(join(currentHome(), "msbsnap/images"))).toBe(false);
  });

  test("does not hold for a file that msb has built anew", async () => {
    const { fsmeta, layer } = await homeWithImage();
    await savedWithImage();
    for (const path of [fsmeta, layer]) rmSync(path);
    cacheLayeredImage("second");
    expect(await missing()).toBe("");
    await savedWithImage();
    rot(layer);
    expect(await missing()).toMatch(/no longer has the hash/);
  });

  test("holds in a copy of the home that kept its times", async () => {
    const { layer } = await homeWithImage();
    await savedWithImage();
    const [old, copy] = [currentHome(), join(tempDir(), "copy")];
    await must("cp", ["-a", old, copy]);
    const copied = join(useHome(copy), relative(old, layer));
    rot(copied);
    await must("touch", ["-r", layer, copied]);
    expect(await missing()).toMatch(/no longer has the hash/);
  });

  test("keeps another damaged copy from passing for the repair", async () => {
    flipBit((await homeWithImage()).layer, 60_000);
    const archive = await savedWithImage();
    const { layer } = await homeWithImage();
    await savedWithImage();
    rot(layer);
    await expect(Snapshot.load(archive, undefined, { name: "other" })).rejects.toThrow(/not what it was before/);
  });

  test("is read from a record of version 1, and a newer record is left alone", async () => {
    const { home } = currentSettings();
    const [file, path] = ["layers/any.erofs", join(home.state, "images/layers/any.erofs.json")];
    const stats = { ino: 1234n, birthtimeNs: 1_700_000_000_000_000_000n, size: 1n, mtimeNs: 1n } as never;
    mkdirSync(dirname(path), { recursive: true });
    cpSync(fixture("image-hash-v1.json"), path);
    expect(rememberedHash(home, file, stats)).toBe(sha256Of(""));
    writeFileSync(path, '{"version":2}');
    await rememberHash(home, file, stats, sha256Of("x"));
    expect([rememberedHash(home, file, stats), readFileSync(path, "utf8")]).toEqual([null, '{"version":2}']);
  });
});

test.for(["moved", "copied"])("in a home that was %s, verify reports the VMDK and reindex rewrites it", async (how) => {
  const { vmdk } = await homeWithImage();
  const [old, text, place] = [currentHome(), readFileSync(vmdk, "utf8"), join(tempDir(), "new home")];
  if (how === "moved") renameSync(old, place);
  else cpSync(old, place, { recursive: true });
  useHome(place);
  expect(await missing()).toMatch(/VMDK.*msbsnap reindex/);
  await Snapshot.reindex();
  expect(readFileSync(vmdk.replace(old, place), "utf8")).toBe(text.replaceAll(old, place));
  expect(await missing()).toBe("");
});

test("whatever a superblock holds, only the length that it states passes", () => {
  const edits = fc.array(fc.tuple(fc.integer({ min: 1028, max: 1064 }), fc.nat(255)), { maxLength: 3 });
  const property = fc.property(edits, fc.integer({ min: 1, max: 8192 }), (changes, more) => {
    const head = Buffer.concat([erofsOf("any", 2)], HEAD_BYTES);
    for (const [offset, value] of changes) head[offset] = value;
    const passing = [8192, 8192 + more, 8192 - more].filter((size) => erofsFault({ size, head }) === null);
    expect(passing.every((size) => size === head.readUInt32LE(1060) * 2 ** head[1036])).toBe(true);
    if (changes.length === 0) expect(passing).toEqual([8192]);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
