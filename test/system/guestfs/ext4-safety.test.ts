import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { clip } from "../../../src/disk/extents.js";
import { fuzzReader, range } from "../../support/ext4-fuzz.js";
import { readAt } from "../../support/disks.js";
import { BLOCK, cat, list, provenUnused, readerOf, unusedOn } from "../../support/ext4.js";
import { tempDir } from "../../support/home.js";
import { crash, debugfs, makeDisk, mounted, syncPath } from "../../support/mounted.js";
import { must } from "../../support/process.js";

function fileOf(content: string | Buffer) {
  const file = join(tempDir(), "content");
  fs.writeFileSync(file, content);
  return file;
}

const blocksOf = async (disk: string, path: string) =>
  (await must("debugfs", ["-R", `blocks ${path}`, disk])).trim().split(" ").map(Number);

/** A disk with `/file`, one block long. Gives that block too. */
async function diskWithFile(options: string[] = []) {
  const disk = await makeDisk(options);
  await debugfs(disk, `write ${fileOf(Buffer.alloc(BLOCK, "original"))} /upper/file`);
  const [block] = await blocksOf(disk, "/upper/file");
  return { disk, block };
}

describe("a disk is kept whole, though its files can be read,", () => {
  test.each([
    [["-O", "^metadata_csum"], [], "no metadata checksums"],
    [["-O", "none,filetype"], [], "no metadata checksums"],
    [["-O", "bigalloc", "-C", "16384"], [], "clusters of blocks (bigalloc)"],
    [[], ["ssv state 3"], "needing a check"],
    [["-O", "^has_journal"], ["ssv state 0"], "needing a check"],
    [[], ["freeb BLOCK"], "miscounts its free blocks"],
    [[], ["freeb 1"], "marks the filesystem's own tables as free"],
    [[], ["set_bg 0 flags 2", "set_bg 0 checksum calc"], "miscounts its free blocks"],
    [[], ["set_bg 3 inode_table 1", "set_bg 3 checksum calc"], "tables overlap"],
    // The counts still add up, so only the inode can tell.
    [[], ["freeb BLOCK", "setb 2000"], "uses blocks that are marked as free"],
    // Another file has set the same block aside.
    [
      [],
      ["write /dev/null /upper/other", "fallocate /upper/other 0 0", "sif /upper/other block[5] BLOCK"],
      "uses blocks",
    ],
    [[], ["write /dev/null /upper/other", "fallocate /upper/other 0 0", "sif /upper/other block[5] 1"], "own tables"],
    [[], ["jo", "jw -b 2000 /dev/zero", "jc"], "has no checksums"],
  ])("when made with %j and changed by %j", async (options, commands, reason) => {
    const { disk, block } = await diskWithFile(options);
    await debugfs(disk, ...commands.map((command) => command.replace("BLOCK", String(block))));
    expect(await unusedOn(readerOf(disk))).toEqual({ keptBecause: expect.stringContaining(reason) });
    expect(await cat(readerOf(disk), "/file")).toEqual(Buffer.alloc(BLOCK, "original"));
  });
});

describe("a disk is kept whole, and not read,", () => {
  async function expectRefused(disk: string, code: string, reason: string) {
    expect(await unusedOn(readerOf(disk))).toEqual({ keptBecause: expect.stringContaining(reason) });
    await expect(list(readerOf(disk))).rejects.toMatchObject({ code, message: expect.stringContaining(reason) });
  }

  test.each([
    [["-O", "encrypt"], "encryption (encrypt)"],
    [["-O", "casefold"], "case folding (casefold)"],
    [["-O", "ea_inode"], "attributes in inodes of their own (ea_inode)"],
    [["-O", "mmp"], "multiple-mount protection (mmp)"],
    [["-I", "2048"], "inodes of 2048 bytes"],
    [["-E", "desc_size=128"], "group descriptors of 128 bytes"],
  ])("when it is sound, but made with %j", async (options, words) => {
    await expectRefused(await makeDisk(options), "unsupported", words);
  });

  test("when it holds another filesystem", async () => {
    const disk = fileOf("");
    fs.truncateSync(disk, 300 << 20);
    await must("mkfs.xfs", ["-q", disk]);
    await expectRefused(disk, "unsupported", "holds XFS, not ext4");
  });

  test("when the journal and the superblock disagree about recovery", async () => {
    const disk = await makeDisk();
    await debugfs(disk, "jo -c", "jw -b 2000 /dev/zero", "jc");
    await debugfs(disk, "feature -needs_recovery");
    await expectRefused(disk, "snapshot_integrity", "does not expect");
  });

  test("when it crashed with fast commits, until the kernel has recovered it", async () => {
    const disk = await makeDisk(["-O", "fast_commit"]);
    await mounted(disk, async (upper) => {
      for (const name of ["first", "second"]) {
        fs.writeFileSync(join(upper, name), name);
        syncPath(join(upper, name));
      }
      await crash(upper);
    });
    await expectRefused(disk, "unsupported", "fast commits (fast_commit)");
    await mounted(disk, () => {});
    expect(await provenUnused(disk)).not.toEqual([]);
    expect(String(await cat(readerOf(disk), "/second"))).toBe("second");
  });
});

describe.each([
  ["jo -c -v 3", "64bit"],
  ["jo -c -v 3", "^64bit"],
  ["jo", "64bit"],
  ["jo", "^64bit"],
])("a journal opened by `%s` on %s replays as e2fsck replays it", (open, feature) => {
  const escaped = Buffer.concat([Buffer.from("c03b3998", "hex")], BLOCK).fill("newer", 4);
  const newer = Buffer.alloc(BLOCK, "newer");
  const original = Buffer.alloc(BLOCK, "original");

  test.each([
    ["an escaped block", ["-b BLOCK ESCAPED"], escaped],
    ["a later write", ["-b BLOCK ESCAPED", "-b 2000,BLOCK NEWER"], newer],
    ["a revoked write", ["-b BLOCK NEWER", "-r BLOCK"], original],
    ["a write after a revoke", ["-b BLOCK ESCAPED", "-r BLOCK", "-b BLOCK NEWER"], newer],
    ["a revoke that is not committed", ["-b BLOCK NEWER", "-r BLOCK -c"], newer],
    ["a write that is not committed", ["-b BLOCK ESCAPED", "-b BLOCK -c NEWER"], escaped],
  ])("%s", async (_, writes, expected) => {
    const { disk, block } = await diskWithFile(["-O", feature]);
    const values = { BLOCK: block, ESCAPED: fileOf(escaped), NEWER: fileOf(Buffer.concat([newer, newer])) };
    const fill = (write: string) => write.replace(/[A-Z]+/g, (name) => String(values[name as keyof typeof values]));
    await debugfs(disk, ...writes.flatMap((write) => [open, `jw ${fill(write)}`, "jc"]));
    expect(await cat(readerOf(disk), "/file")).toEqual(expected);
    await must("e2fsck", ["-y", "-E", "journal_only", disk]);
    expect(readAt(disk, block * BLOCK, BLOCK)).toEqual(expected);
  });
});

test("after a crash, a file is dropped only if it is deleted once the journal is replayed", async () => {
  const { disk, block: deletedByReplay } = await diskWithFile();
  await debugfs(disk, ...["old", "new"].map((name) => `write ${fileOf(name.repeat(100))} /upper/${name}`));
  const [[deletedEarlier], [madeByReplay]] = [await blocksOf(disk, "/upper/old"), await blocksOf(disk, "/upper/new")];
  await debugfs(disk, "rm /upper/old", "rm /upper/new");

  // The journal gets every block in which the later state differs.
  const later = fileOf(fs.readFileSync(disk));
  await debugfs(later, `setb ${deletedEarlier}`, `write ${fileOf("new".repeat(100))} /upper/new`);
  await debugfs(later, `freeb ${deletedEarlier}`, "rm /upper/file");
  expect(await blocksOf(later, "/upper/new")).toEqual([madeByReplay]);
  const changed = range(0, 2048).filter((n) => !readAt(disk, n * BLOCK, BLOCK).equals(readAt(later, n * BLOCK, BLOCK)));
  const copies = fileOf(Buffer.concat(changed.map((n) => readAt(later, n * BLOCK, BLOCK))));
  await debugfs(disk, "jo -c -v 3", `jw -b ${changed.join(",")} ${copies}`, "jc");

  const unused = await provenUnused(disk);
  const dropped = (block: number) => clip(unused, { offset: block * BLOCK, length: BLOCK }).length > 0;
  expect([deletedEarlier, deletedByReplay, madeByReplay].map(dropped)).toEqual([true, true, false]);
  expect((await list(readerOf(disk))).map(({ path }) => path)).toEqual(["/new"]);
});

describe("a filesystem that contradicts itself is reported as damaged", () => {
  test.each([
    [["mkdir /upper/dir", "ln /upper /upper/dir/loop"], "lies in two places"],
    [["kill_file /upper/file", "sif /upper/file links_count 0"], "deleted, but still referred to"],
    [["sif /upper/file mode 0"], "no known type"],
    [["sif /upper size 0x7000000000"], "impossible size"],
    [["sif /upper/file size 0x7000000000000000"], "impossible sizes"],
    [["sif /upper block[5] 99999999"], "past the filesystem's end"],
    [["zap_block -f /upper -o 33 -l 1 -p 65 0"], "fails its checksum"],
  ])("%j", async (commands, reason) => {
    const { disk } = await diskWithFile();
    await debugfs(disk, ...commands);
    const message = expect.stringContaining(reason);
    await expect(list(readerOf(disk))).rejects.toMatchObject({ code: "snapshot_integrity", message });
  });
});

// Without checksums, damage reaches the parsers.
test.each([["inline_data"], ["^extent,^64bit"], ["meta_bg,^resize_inode"]])(
  "random damage to a crashed filesystem with %s gives a result or a clear error",
  async (features) => {
    const disk = await makeDisk(["-O", `^metadata_csum,${features}`, "-J", "size=4"], 16);
    await mounted(disk, async (upper) => {
      const fd = fs.openSync(join(upper, "a-scattered"), "w");
      for (const piece of range(0, 12)) fs.writeSync(fd, "x", piece * 200 * BLOCK);
      fs.closeSync(fd);
      fs.writeFileSync(join(upper, "b-small"), "s".repeat(100));
      fs.symlinkSync("l".repeat(100), join(upper, "link"));
      for (const dir of ["crowd", "few"]) fs.mkdirSync(join(upper, dir));
      for (const index of range(0, 30)) fs.writeFileSync(join(upper, "crowd", `${index}`.padEnd(200, "c")), "");
      await must("setfattr", ["-n", "user.big", "-v", "v".repeat(500), join(upper, "few")]);
      await must("sync", ["-f", upper]);
      await crash(upper);
    });
    const written = range(0, 4096).filter((n) => readAt(disk, n * BLOCK, BLOCK).some(Boolean));
    const { read, refused } = await fuzzReader(disk, written, Number(process.env.FUZZ_RUNS ?? 200));
    expect(Math.min(read, refused)).toBeGreaterThan(0);
  },
);
