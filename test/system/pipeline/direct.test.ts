// Whether a device is fast enough to bypass the page cache is settled by the clock, which these tests set.
import { createWriteStream, readFileSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { pull, push, Snapshot, SnapshotIntegrityError, StorageError } from "../../../src/sdk/index.js";
import { diskOf, KiB, makeDisk, MiB, noise, PINNED_IMAGE, sha256File, writeAt } from "../../support/disks.js";
import { tempDir, useHome } from "../../support/home.js";
import { crash, makeDisk as makeFilesystem, mounted } from "../../support/mounted.js";
import { must } from "../../support/process.js";

const FRAGMENTS = Array.from({ length: 300 }, (_, index) => ({
  offset: 90 * MiB + index * 12 * KiB,
  bytes: noise(4 * KiB, index),
}));

/** By default ext4 writes out a file that was truncated when it is closed, which would hide a missing sync. */
const WITHOUT_FLUSH_ON_CLOSE = "noauto_da_alloc";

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

  test.each(["s.tar", "s.tar.zst"])("%s has the bytes of a stream, and loads unless it is damaged", async (name) => {
    await mounted(await makeFilesystem(["-g", "32768"], 512), async (folder) => {
      deviceTakes(milliseconds);
      const snapshot = await create(folder);
      const [archive, streamed] = [join(folder, name), join(tempDir(), name)];
      await snapshot.saveTo(archive);
      expect(await isCached(archive)).toBe(usesCache);
      await snapshot.saveTo(createWriteStream(streamed), { plainTar: name === "s.tar" });
      expect(sha256File(archive)).toBe(sha256File(streamed));

      await evict(archive);
      const loaded = await Snapshot.load(archive, join(folder, "loaded"));
      expect(await isCached(archive)).toBe(usesCache);
      expect(sha256File(diskOf(loaded))).toBe(sha256File(source));

      for (const damage of [() => truncateSync(archive, 60 * MiB + 1), () => writeAt(archive, 0, noise(MiB))]) {
        damage();
        await evict(archive);
        await expect(Snapshot.load(archive, join(folder, "damaged"))).rejects.toThrow(SnapshotIntegrityError);
      }
    });
  });

  test("a pull gives the same bytes, also when it takes most of them from a snapshot here", async () => {
    await mounted(await makeFilesystem(["-g", "32768"], 256), async (folder) => {
      const remote = join(tempDir(), "remote");
      await push(await create(tempDir()), remote, { image: false });
      const moved = makeDisk({ size: 101 * MiB, writes: [{ offset: 12 * KiB, bytes: readFileSync(source) }] });
      await push(await Snapshot.builder("moved").fromDisk(moved, PINNED_IMAGE).create(), remote, { image: false });
      useHome(folder);
      deviceTakes(milliseconds);
      const pulled = await pull(remote, "s");
      expect(await isCached(diskOf(pulled))).toBe(usesCache);
      expect(sha256File(diskOf(pulled))).toBe(sha256File(source));

      await evict(diskOf(pulled));
      const phases: string[] = [];
      const onProgress = ({ phase }) => void (phases.at(-1) !== phase && phases.push(phase));
      expect(sha256File(diskOf(await pull(remote, "moved", { onProgress })))).toBe(sha256File(moved));
      expect(await isCached(diskOf(pulled))).toBe(usesCache);
      // A wrong copy would be mended by fetching everything, after a first check.
      expect(phases).toEqual(["loading", "verifying"]);
    });
  });

  test("a delta gives the same bytes, also when it holds a long run of its own", async () => {
    await mounted(await makeFilesystem(["-g", "32768"], 512), async (folder) => {
      useHome(folder);
      deviceTakes(milliseconds);
      const base = await create(join(folder, "snapshots"));
      const writes = [
        { offset: 0, bytes: noise(9 * MiB, "new") },
        { offset: 9 * MiB, bytes: readFileSync(source) },
      ];
      const [changed, delta] = [makeDisk({ size: 110 * MiB, writes }), join(tempDir(), "delta.tar")];
      const next = await Snapshot.builder("next").fromDisk(changed, PINNED_IMAGE).create();
      await next.saveTo(delta, { since: "s" });
      await Snapshot.remove("next");

      await evict(diskOf(base));
      expect(sha256File(diskOf(await Snapshot.load(delta)))).toBe(sha256File(changed));
      expect(await isCached(diskOf(base))).toBe(usesCache);
    });
  });

  test.each([
    ["a snapshot", "s/upper.ext4", create],
    ["an archive", "s.tar", async (folder) => (await create(tempDir())).saveTo(join(folder, "s.tar"))],
  ])("%s that was reported survives a power cut", async (_what, file, write) => {
    const filesystem = await makeFilesystem(["-g", "32768"], 256);
    const written = await mounted(
      filesystem,
      async (folder) => {
        deviceTakes(milliseconds);
        await write(folder);
        const sha = sha256File(join(folder, file));
        await crash(folder);
        return sha;
      },
      WITHOUT_FLUSH_ON_CLOSE,
    );
    expect(await mounted(filesystem, (folder) => sha256File(join(folder, file)))).toBe(written);
  });

  test("a full disk is reported, and leaves nothing", async () => {
    await mounted(await makeFilesystem(["-g", "32768"], 48), async (folder) => {
      deviceTakes(milliseconds);
      await expect(create(folder)).rejects.toThrow(StorageError);
      expect(await must("ls", ["-A", folder])).toBe("");
    });
  });
});
