import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { blake3 } from "@napi-rs/blake-hash";
import fc from "fast-check";
import { expect, test } from "vitest";
import { withSources } from "../../../src/disk/source-file.js";
import { bytesOfHashes, hashesFrom, newBlockKey } from "../../../src/pipeline/blocks/hash.js";
import { findBlocks } from "../../../src/pipeline/blocks/match.js";
import { hashBlocks } from "../../../src/pipeline/blocks/pass.js";
import { decodeRuns, encodeRuns, Runs } from "../../../src/pipeline/blocks/runs.js";
import { BlockTable } from "../../../src/pipeline/blocks/table.js";
import { passOver } from "../../../src/pipeline/pass.js";
import { tempDir } from "../../support/home.js";

const SEEDED = { seed: 1 };
/** Hashes that differ in every word, as real ones do. */
const hashesOf = (ids: number[]) =>
  Uint32Array.from(ids.flatMap((id) => [Math.imul(id, 0x9e3779b1) >>> 7, Math.imul(id, 0x85ebca6b) >>> 5, id]));

test.each([false, true])("each block that is not zeros is hashed under the key (with bytes: %s)", async (withBytes) => {
  const blocks = Array.from({ length: 1500 }, (_, index) => Buffer.alloc(4096, index % 7 === 0 ? 0 : `${index} `));
  blocks.at(-1).fill(0, 100);
  const [path, key, found] = [join(tempDir(), "disk"), newBlockKey(), []];
  writeFileSync(path, Buffer.concat(blocks).subarray(0, 100 - 4096));
  await withSources(async (sources) => {
    const disk = await sources.open(path, undefined);
    const take = ({ hashes }) => void found.push(bytesOfHashes(hashes));
    const root = await hashBlocks(disk, { phase: "", key, withBytes, take }, {});
    expect(root).toBe((await passOver(disk, { phase: "", hash: true }, {})).root);
  });
  const expected = blocks
    .filter((block) => block[0] !== 0)
    .map((block) => blake3(Buffer.from(block.map((byte, at) => byte ^ (key[at] ?? 0)))).subarray(0, 12));
  expect(Buffer.concat(found).toString("hex")).toBe(Buffer.concat(expected).toString("hex"));
});

test("a table that has grown finds each hash at its first place, or where it is likely", () => {
  const hashes = hashesOf(Array.from({ length: 70_000 }, (_, index) => index % 60_000));
  const table = new BlockTable();
  table.add(hashesFrom(bytesOfHashes(hashes)));
  const places = Array.from({ length: 70_000 }, (_, index) => table.find(hashes, index));
  expect(places.every((place, index) => place === index % 60_000)).toBe(true);
  expect([60_005, 6, 70_005].map((likely) => table.find(hashes, 5, likely))).toEqual([60_005, 5, 5]);
  expect(table.find(hashesOf([60_001]), 0)).toBe(-1);
  expect(table.hashesAt(16_000, 20_000)).toEqual(hashes.subarray(48_000, 108_000));
});

test("runs give back each block of a disk that a table has, and no other", () => {
  const ids = fc.array(fc.nat(12), { maxLength: 40 });
  const property = fc.property(ids, ids, (known, disk) => {
    const [table, runs] = [new BlockTable(), new Runs()];
    table.add(hashesOf(known));
    findBlocks(table, { data: [{ offset: 4096, length: disk.length * 4096 }], hashes: hashesOf(disk) }, runs);
    const found = disk.map(() => null);
    for (const { block, count, place } of decodeRuns(encodeRuns(runs), { blocks: 41, places: known.length }))
      found.splice(block - 1, count, ...known.slice(place, place + count));
    expect(found).toEqual(disk.map((id) => (known.includes(id) ? id : null)));
  });
  fc.assert(property, SEEDED);
});

test("a run goes on through a block that is also elsewhere", () => {
  const [table, runs] = [new BlockTable(), new Runs()];
  table.add(hashesOf([7, 1, 2, 7, 3]));
  findBlocks(table, { data: [{ offset: 0, length: 3 * 4096 }], hashes: hashesOf([2, 7, 3]) }, runs);
  expect([...runs]).toEqual([{ block: 0, count: 3, place: 2 }]);
});

test("any bytes are refused, or give runs that ascend within their bounds", () => {
  const bytes = fc.array(fc.oneof({ arbitrary: fc.nat(6), weight: 9 }, fc.nat(255)), { maxLength: 8 });
  let accepted = 0;
  const property = fc.property(bytes, (values) => {
    let runs: Runs;
    try {
      runs = decodeRuns(Uint8Array.from(values), { blocks: 8, places: 5 });
    } catch (error) {
      return error instanceof RangeError;
    }
    accepted += runs.length;
    return [...runs].every(({ block, count, place }) => count > 0 && block + count <= 8 && place + count <= 5);
  });
  fc.assert(property, { ...SEEDED, numRuns: 5000 });
  expect(accepted).toBeGreaterThan(0);
});
