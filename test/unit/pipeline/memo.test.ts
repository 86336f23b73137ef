import { closeSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { withSources } from "../../../src/disk/source-file.js";
import { blake3 } from "../../../src/pipeline/blake3.js";
import { bytesOfHashes } from "../../../src/pipeline/blocks/hash.js";
import { MemoUse, NextMemo, readMemo } from "../../../src/pipeline/blocks/memo.js";
import { hashBlocks } from "../../../src/pipeline/blocks/pass.js";
import { KiB, makeDisk, MiB, noise } from "../../support/disks.js";
import { tempDir } from "../../support/home.js";

const [KEY, OTHER_KEY] = [noise(32, "key"), noise(32, "other")];
const LEAVES = Array.from({ length: 50 }, (_, index) => blake3(String(index)));
const hashesFor = (leaf: string) => noise(192, leaf).toString("base64url");

function opened(bytes: Buffer) {
  const path = join(tempDir(), "memo");
  writeFileSync(path, bytes);
  const fd = openSync(path, "r");
  onTestFinished(() => closeSync(fd));
  return readMemo(fd, bytes.length);
}

/** Gives the leaves that had to be hashed, and the memo that is left. Every answer must be right. */
function pass(key: Buffer, earlier: Buffer | null, leaves: string[]) {
  const [use, next, hashed] = [new MemoUse(key, earlier && opened(earlier)), new NextMemo(), []];
  for (const leaf of leaves)
    expect(use.hashesOf(leaf, () => (hashed.push(leaf), hashesFor(leaf)))).toBe(hashesFor(leaf));
  next.add(use.takeRecords());
  return { hashed, memo: next.encode() };
}

test("only leaves that the last pass lacked are hashed, in whatever order they come", () => {
  const first = pass(KEY, null, LEAVES.slice(0, 30));
  const second = pass(KEY, first.memo, LEAVES.slice(10).toReversed());
  expect(second.hashed).toEqual(LEAVES.slice(30).toReversed());
  expect(pass(KEY, second.memo, LEAVES).hashed).toEqual(LEAVES.slice(0, 10));
});

test("a record serves no other key, and no leaf whose hash only begins alike", () => {
  const { memo } = pass(KEY, null, LEAVES);
  expect(pass(OTHER_KEY, memo, LEAVES).hashed).toEqual(LEAVES);
  const alike = LEAVES.map((leaf) => `${leaf.slice(0, 40)}___`);
  expect(pass(KEY, memo, alike).hashed).toEqual(alike);
});

test("a memo that is damaged or cut short gives no wrong hash", () => {
  const { memo } = pass(KEY, null, LEAVES);
  const changes = fc.array(fc.tuple(fc.nat(memo.length - 1), fc.nat(255)), { maxLength: 60, size: "max" });
  const property = fc.property(changes, fc.option(fc.nat(memo.length), { freq: 2 }), (list, end) => {
    const damaged = Buffer.from(memo);
    for (const [at, byte] of list) damaged[at] = byte;
    expect(pass(KEY, damaged.subarray(0, end ?? undefined), LEAVES).memo).toEqual(memo);
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

test("a disk whose data has moved has the same hashes with a memo as without", async () => {
  const hashed = (offsets: number[], memos?) =>
    withSources(async (sources) => {
      const writes = offsets.map((offset, index) => ({ offset, bytes: noise(MiB + 12 * KiB, index) }));
      const disk = await sources.open(makeDisk({ size: 9 * MiB, writes }));
      const found = [];
      const take = ({ hashes }) => void found.push(bytesOfHashes(hashes));
      return [await hashBlocks(disk, { phase: "", key: KEY, withBytes: true, memos, take }, {}), Buffer.concat(found)];
    });
  const [first, second] = [new NextMemo(), new NextMemo()];
  await hashed([0, 2 * MiB + 8 * KiB, 4 * MiB], { earlier: null, next: first });
  const moved = [6 * MiB, 8 * KiB, 3 * MiB + 4 * KiB];
  expect(await hashed(moved, { earlier: opened(first.encode()), next: second })).toEqual(await hashed(moved));
  expect([first.leaves, second.leaves]).toEqual([47, 46]);
});
