import * as fs from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { writeAt } from "../../support/disks.js";
import { BLOCK, cat, list, provenUnused, readerOf } from "../../support/ext4.js";
import { copyOf, crash, makeDisk, mounted, sha256, survey, syncPath } from "../../support/mounted.js";
import { must, run } from "../../support/process.js";

const MARKER = "DELETED-MARKER";
const JOURNAL_MAGIC = Buffer.from("c03b3998", "hex");
const ORPHAN_BLOCKS = 8;
const FIRST_SEED = Number(process.env.FUZZ_SEED ?? 0);
const ROUNDS = Number(process.env.FUZZ_ROUNDS ?? 6);

const LAYOUTS = [
  ["-O", "^flex_bg"],
  ["-O", "flex_bg,metadata_csum_seed,orphan_file"],
  ["-O", "meta_bg,^resize_inode,^flex_bg", "-g", "256", "-E", "lazy_itable_init=0"],
  ["-O", "inline_data,sparse_super2"],
  ["-O", "^64bit,^extent", "-I", "128"],
  ["-O", "^sparse_super,^resize_inode,^dir_index,^64bit"],
];
const MODES = ["data=ordered", "data=journal", "data=writeback", "data=journal", "data=ordered"];

type Random = (below: number) => number;

function randomFrom(seed: number): Random {
  const numbers = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 10_000 });
  let next = 0;
  return (below) => numbers[next++ % numbers.length] % below;
}

/** Writes, moves and deletes at random, so that blocks change hands between directories, maps and data. */
function churn(upper: string, random: Random, steps: number) {
  const dirs = [upper];
  const files: string[] = [];
  const fresh = () => join(dirs[random(dirs.length)], `${random(1e9)}${"n".repeat(random(4) === 0 ? 200 : 0)}`);
  const take = () => files.splice(random(files.length), 1)[0];
  // Blocks that start like a journal header have to be escaped there.
  const data = (size: number) =>
    Buffer.alloc(size, random(3) === 0 ? Buffer.concat([JOURNAL_MAGIC], BLOCK).fill(random(255), 4) : `${random(1e9)}`);
  const write = (path: string, content: Buffer) => (fs.writeFileSync(path, content), files.push(path));
  const actions = [
    () => write(fresh(), data(random(160))),
    () => write(fresh(), data(random(20_000))),
    () => write(fresh(), data(random(300_000))),
    () => fs.mkdirSync(dirs[dirs.push(fresh()) - 1]),
    () => fs.symlinkSync("t".repeat(1 + random(200)), fresh()),
    () => fs.rmSync(take()),
    () => fs.renameSync(take(), fresh()),
    () => fs.linkSync(files[random(files.length)], fresh()),
    () => fs.truncateSync(files[random(files.length)], random(50_000)),
    () => fs.chownSync(files[random(files.length)], random(100_000), 0),
    () => syncPath(files[random(files.length)]),
    function scattered() {
      const fd = fs.openSync(files[random(files.length)], "r+");
      for (let piece = random(30); piece > 0; piece--) fs.writeSync(fd, data(100), 0, 100, random(1500) * BLOCK);
      fs.closeSync(fd);
    },
    function crowd() {
      const dir = fresh();
      fs.mkdirSync(dir);
      for (let index = random(60); index > 0; index--) fs.writeFileSync(join(dir, `${index}${"c".repeat(200)}`), "");
      syncPath(dir);
      // Freeing blocks that are already in the journal revokes them.
      if (random(3) > 0) fs.rmSync(dir, { recursive: true });
    },
  ];
  for (let step = 0; step < steps; step++) actions[files.length === 0 ? 1 : random(actions.length)]();
}

/** Leaves a deleted secret, a file that is deleted but still open, and a write that is not committed. */
async function finish(upper: string, ending: string) {
  // Or else unmounting would put pending writes over the secret.
  if (ending === "clean") await must("sync", ["-f", upper]);
  const orphan = fs.openSync(join(upper, "orphan"), "w");
  try {
    fs.writeSync(orphan, Buffer.alloc(ORPHAN_BLOCKS * BLOCK, "orphan"));
    fs.fsyncSync(orphan);
    fs.rmSync(join(upper, "orphan"));
    fs.writeFileSync(join(upper, "secret"), Buffer.alloc(100_000, MARKER));
    syncPath(join(upper, "secret"));
    for (const name of ["secret", "old"]) fs.rmSync(join(upper, name));
    syncPath(upper);
    fs.writeFileSync(join(upper, "unsynced"), "never committed");
    if (ending === "crashed") await crash(upper);
  } finally {
    fs.closeSync(orphan);
  }
}

/** The same record as `survey`, from our own reader. */
async function surveyUnmounted(file: string) {
  const disk = readerOf(file);
  const found: Record<string, object> = {};
  for (const { path, type, mode, uid, modifiedAt, target } of await list(disk)) {
    const detail = type === "file" ? { content: sha256(await cat(disk, path)) } : target === null ? {} : { target };
    found[path] = { mode, uid, modified: modifiedAt.getTime(), ...detail };
  }
  return found;
}

/** Which blocks e2fsprogs takes to be free. After a crash it may also complain of a bitmap's checksum. */
async function freeBlocks(disk: string) {
  const free = new Set<number>();
  for (const [, ranges] of (await run("dumpe2fs", [disk])).stdout.matchAll(/^ {2}Free blocks: (.+)$/gm)) {
    for (const [first, last = first] of ranges.split(", ").map((range) => range.split("-").map(Number)))
      for (let block = first; block <= last; block++) free.add(block);
  }
  return free;
}

describe.each(["clean", "crashed"])("a random %s filesystem", (ending) => {
  const seeds = Array.from({ length: ROUNDS }, (_, round) => FIRST_SEED + round);

  test.each(seeds)("loses nothing but deleted data, and reads as the kernel reads it: seed %i", async (seed) => {
    const random = randomFrom(seed * 2 + Number(ending === "clean"));
    const live = await makeDisk(["-J", "size=4", "-N", "4096", ...LAYOUTS[seed % LAYOUTS.length]], 96);
    const mode = MODES[seed % MODES.length];
    await mounted(live, (upper) => (churn(upper, random, 60), fs.writeFileSync(join(upper, "old"), "old")), mode);
    const work = async (upper: string) => {
      churn(upper, random, 50 + random(150));
      await finish(upper, ending);
      // Unmounting after a crash still writes back some of what is committed. Test both states.
      return ending === "crashed" && random(3) > 0 ? copyOf(live) : live;
    };
    const disk = await mounted(live, work, mode);
    expect((await must("dumpe2fs", ["-h", disk])).includes("needs_recovery")).toBe(ending === "crashed");
    expect(fs.readFileSync(disk).includes(MARKER)).toBe(true);

    const unused = await provenUnused(disk);
    const copy = await copyOf(disk);
    for (const { offset, length } of unused) writeAt(copy, offset, Buffer.alloc(length));
    // Recovery still needs the copy of a file's data that a crash left in the journal.
    const mayRemain = ending === "crashed" && mode === "data=journal";
    expect(fs.readFileSync(copy).includes(MARKER) && !mayRemain).toBe(false);

    // Outside the journal, what is dropped is what e2fsprogs finds free once it has replayed and released the orphan.
    const replayed = await copyOf(disk);
    expect((await run("e2fsck", ["-y", "-E", "journal_only", replayed])).status).toBeLessThan(2);
    const journal = new Set((await must("debugfs", ["-R", "blocks <8>", replayed])).trim().split(" ").map(Number));
    const dropped = unused
      .flatMap(({ offset, length }) => Array.from({ length: length / BLOCK }, (_, index) => offset / BLOCK + index))
      .filter((block) => !journal.has(block));
    expect(new Set(dropped)).toEqual(await freeBlocks(replayed));

    const ours = await surveyUnmounted(copy);
    const expected = await mounted(disk, survey);
    expect(ours).toEqual(expected);
    expect(await mounted(copy, survey)).toEqual(expected);
    await must("e2fsck", ["-fn", copy]);
  });
});
