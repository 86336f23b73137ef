// Whether a device is fast enough to bypass the page cache is settled by the clock, which these tests set.
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { Snapshot, SnapshotIntegrityError, StorageError } from "../../../src/sdk/index.js";
import { diskOf, KiB, makeDisk, MiB, noise, PINNED_IMAGE, sha256File, writeAt } from "../../support/disks.js";
import { tempDir } from "../../support/home.js";
import { crash, makeDisk as makeFilesystem, mounted } from "../../support/mounted.js";
import { must } from "../../support/process.js";

const FRAGMENTS = Array.from({ length: 300 }, (_, index) => ({
  offset: 90 * MiB + index * 12 * KiB,
  bytes: noise(4 * KiB, index),
}));

let source: string;
beforeAll(() => {
  source = makeDisk({
    // Long runs, stored zeros inside one, a stretch of fragments, and an end in the middle of a block.
    size: 100 * MiB + 1234,
    writes: [
      { offset: 4 * KiB, bytes: noise(80 * MiB, "long") },
      { offset: 20 * MiB + 8 * KiB, bytes: Buffer.alloc(MiB) },
      ...FRAGMENTS,
      { offset: 100 * MiB - 8 * KiB, bytes: noise(8 * KiB + 1234, "end") },
    ],
  });
});
afterEach(() => void vi.restoreAllMocks());

function deviceTakes(milliseconds: number) {
  let now = 0;
  vi.spyOn(performance, "now").mockImplementation(() => (now += milliseconds));
}

const cachedBytes = async (file: string) => Number(await must("fincore", ["-nb", "-o", "RES", file]));
const evict = (file: string) => must("dd", [`if=${file}`, "iflag=nocache", "count=0", "status=none"]);
const create = (folder: string) =>
  Snapshot.builder("s").fromDisk(source, PINNED_IMAGE).destDir(folder).recordIntegrity().create();

describe.each([
  ["fast", 0, false],
  ["slow", 5, true],
])("on a %s device", (_, milliseconds, usesCache) => {
  const isCached = async (file: string) => (await cachedBytes(file)) > 40 * MiB;

  test("create, save, load and verify give the same bytes, and a flipped bit is found", async () => {
    await mounted(await makeFilesystem(["-g", "32768"], 512), async (folder) => {
      deviceTakes(milliseconds);
      const snapshot = await create(folder);
      expect(await isCached(diskOf(snapshot))).toBe(usesCache);
      expect(statSync(diskOf(snapshot)).blocks * 512).toBeLessThan(81 * MiB);

      const archive = join(tempDir(), "s.tar");
      await evict(diskOf(snapshot));
      await snapshot.saveTo(archive);
      expect(await isCached(diskOf(snapshot))).toBe(usesCache);

      const loaded = await (await Snapshot.load(archive, join(folder, "loaded"))).open();
      expect(await isCached(diskOf(loaded))).toBe(usesCache);
      expect((await loaded.verify()).upper.kind).toBe("verified");
      expect([snapshot, loaded].map((each) => sha256File(diskOf(each)))).toEqual(Array(2).fill(sha256File(source)));

      // Not yet on the device, when the rest of the file is only there.
      await evict(diskOf(loaded));
      writeAt(diskOf(loaded), 50 * MiB, Buffer.of(readFileSync(source)[50 * MiB] ^ 1));
      await expect(loaded.verify()).rejects.toThrow(SnapshotIntegrityError);
    });
  });

  test("a snapshot that was reported survives a power cut", async () => {
    const filesystem = await makeFilesystem(["-g", "32768"], 256);
    await mounted(filesystem, async (folder) => {
      deviceTakes(milliseconds);
      await create(folder);
      await crash(folder);
    });
    expect(await mounted(filesystem, (folder) => sha256File(join(folder, "s/upper.ext4")))).toBe(sha256File(source));
  });

  test("a full disk is reported, and leaves nothing", async () => {
    await mounted(await makeFilesystem(["-g", "32768"], 48), async (folder) => {
      deviceTakes(milliseconds);
      await expect(create(folder)).rejects.toThrow(StorageError);
      expect(await must("ls", ["-A", folder])).toBe("");
    });
  });
});
