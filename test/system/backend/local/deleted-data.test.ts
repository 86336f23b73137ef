import * as fs from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Snapshot } from "../../../../src/sdk/index.js";
import { PINNED_IMAGE, writeAt } from "../../../support/disks.js";
import { guestDisk } from "../../../support/ext4.js";
import { tempDir } from "../../../support/home.js";
import { copyOf, crash, makeDisk, mounted, survey, syncPath } from "../../../support/mounted.js";
import { must, run } from "../../../support/process.js";

const MARKER = "DELETED-MARKER";

let sharing: string;
beforeAll(async () => {
  const image = join(tempDir(), "xfs");
  await must("truncate", ["-s", "512M", image]);
  await must("mkfs.xfs", ["-q", "-m", "reflink=1", image]);
  sharing = tempDir();
  await must("mount", ["-o", "loop", image, sharing]);
});
afterAll(() => must("umount", [sharing]));

describe.each([
  [4096, "stopped"],
  [4096, "crashed"],
  [2048, "stopped"],
  [1024, "stopped"],
  [1024, "crashed"],
])("with blocks of %i bytes, after the guest %s,", (blockSize, ending) => {
  let disk: string;
  let files: object;

  // Small files that are kept alternate with small files that are deleted, so that they share the host's pages.
  beforeAll(async () => {
    disk = await makeDisk(["-b", String(blockSize)], 32);
    const names = Array.from({ length: 40 }, (_, index) => String(index));
    await mounted(disk, async (upper) => {
      for (const name of names) {
        fs.writeFileSync(join(upper, name), Buffer.alloc(700 * (1 + (+name % 5)), +name % 2 ? MARKER : `kept ${name}`));
        syncPath(join(upper, name));
      }
      for (const name of names) if (+name % 2) fs.rmSync(join(upper, name));
    });
    if (ending === "crashed") {
      await mounted(disk, async (upper) => {
        fs.writeFileSync(join(upper, "late"), "late");
        syncPath(join(upper, "late"));
        await crash(upper);
      });
    }
    files = await mounted(await copyOf(disk), survey);
  });

  test.each(["copy", "reflink"])("a %s has every file and no deleted data", async (how) => {
    const dir = fs.mkdtempSync(join(how === "reflink" ? sharing : tempDir(), "in-"));
    const source = join(dir, "source");
    await must("cp", ["--sparse=always", disk, source]);
    const snapshot = await Snapshot.builder("it")
      .fromDisk(source, PINNED_IMAGE)
      .destDir(dir)
      .recordIntegrity()
      .create();
    const captured = join(snapshot.path, "upper.ext4");

    expect((await must("filefrag", ["-v", captured])).includes("shared")).toBe(how === "reflink");
    expect([source, captured].map((file) => fs.readFileSync(file).includes(MARKER))).toEqual([true, false]);
    await must("cmp", [disk, source]);
    expect((await snapshot.verify()).upper.kind).toBe("verified");
    const restored = await copyOf(captured);
    expect(await mounted(restored, survey)).toEqual(files);
    await must("e2fsck", ["-fn", restored]);
  });
});

test.each([
  ["a few extents", 1],
  ["a tree of extents", 30],
])("deleted data under space that a file has set aside stays behind: %s", async (_, writes) => {
  const disk = await makeDisk([], 16);
  await mounted(disk, async (upper) => {
    // With the whole disk used, the space that is set aside has to be the secret's.
    await run("sh", ["-c", `yes ${MARKER} > "$0"; sync "$0"; rm "$0"; sync -f "$1"`, join(upper, "secret"), upper]);
    await must("fallocate", ["-l", "4M", join(upper, "database")]);
    for (let index = 0; index < writes; index++) writeAt(join(upper, "database"), index * 131072, Buffer.from("row"));
  });
  const files = await mounted(await copyOf(disk), survey);

  const captured = join((await Snapshot.builder("it").fromDisk(disk, PINNED_IMAGE).create()).path, "upper.ext4");
  expect([disk, captured].map((file) => fs.readFileSync(file).includes(MARKER))).toEqual([true, false]);
  const restored = await copyOf(captured);
  expect(await mounted(restored, survey)).toEqual(files);
  await must("e2fsck", ["-fn", restored]);
});

describe("after a crash, the copy has every file, says that the guest crashed, and holds nothing of", () => {
  async function expectGone(disk: string) {
    const files = await mounted(await copyOf(disk), survey);
    const snapshot = await Snapshot.builder("it").fromDisk(disk, PINNED_IMAGE).create();
    expect(snapshot.notes).toEqual([expect.stringContaining("did not shut down cleanly")]);
    const captured = join(snapshot.path, "upper.ext4");
    expect([disk, captured].map((file) => fs.readFileSync(file).includes(MARKER))).toEqual([true, false]);
    const restored = await copyOf(captured);
    expect(await mounted(restored, survey)).toEqual(files);
    await must("e2fsck", ["-fn", restored]);
  }

  async function diskWithSecret(options: string[] = []) {
    const disk = await makeDisk(options, 16);
    await mounted(disk, (upper) => {
      fs.writeFileSync(join(upper, "kept"), Buffer.alloc(50_000, "kept"));
      for (const name of ["secret", "key"]) fs.writeFileSync(join(upper, name), Buffer.alloc(2 << 20, MARKER));
    });
    return disk;
  }
  const removeSecrets = (upper: string) => ["secret", "key"].forEach((name) => fs.rmSync(join(upper, name)));
  const syncAndCrash = (upper: string) => must("sync", ["-f", upper]).then(() => crash(upper));

  test("older data under space that a file has set aside", async () => {
    const disk = await diskWithSecret();
    await mounted(disk, removeSecrets);
    await mounted(disk, async (upper) => {
      await must("fallocate", ["-l", "8M", join(upper, "database")]);
      writeAt(join(upper, "database"), 1 << 20, Buffer.from("row"));
      await syncAndCrash(upper);
    });
    await expectGone(disk);
  });

  test("a file whose deletion is only in the journal", async () => {
    const disk = await diskWithSecret();
    await mounted(disk, async (upper) => {
      removeSecrets(upper);
      syncPath(upper);
      await crash(upper);
    });
    await expectGone(disk);
  });

  test.each(["^orphan_file", "orphan_file"])("deleted files that were still open, with %s", async (feature) => {
    const disk = await diskWithSecret(["-O", feature]);
    await mounted(disk, async (upper) => {
      const open = ["secret", "key"].map((name) => fs.openSync(join(upper, name), "r"));
      removeSecrets(upper);
      await syncAndCrash(upper).finally(() => open.forEach((fd) => fs.closeSync(fd)));
    });
    await expectGone(disk);
  });
});

test("an exact copy says that the guest crashed, and only if it did", async () => {
  for (const [state, count] of [
    ["clean", 0],
    ["crashed", 1],
  ] as const) {
    const snapshot = await Snapshot.builder(state).fromDisk(guestDisk(state), PINNED_IMAGE).exact().create();
    expect(snapshot.notes).toHaveLength(count);
  }
});

test("a reflinked copy keeps none of its source's stored zeros", async () => {
  const dir = fs.mkdtempSync(join(sharing, "in-"));
  const source = join(dir, "source");
  fs.writeFileSync(source, Buffer.concat([Buffer.alloc(8192, "data"), Buffer.alloc(8 << 20), Buffer.from("end")]));
  const snapshot = await Snapshot.builder("it").fromDisk(source, PINNED_IMAGE).destDir(dir).recordIntegrity().create();
  const captured = join(snapshot.path, "upper.ext4");
  expect(await must("filefrag", ["-v", captured])).toContain("shared");
  expect(fs.statSync(captured).blocks * 512).toBeLessThan(1 << 20);
  await must("cmp", [source, captured]);
});
