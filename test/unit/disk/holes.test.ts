import { closeSync, openSync } from "node:fs";
import { expect, test } from "vitest";
import { findData } from "../../../src/disk/holes.js";
import { KiB, makeDisk, MiB } from "../../support/disks.js";

test("a search that threads share finds each run once, also one that lies across their parts", async () => {
  const runs = Array.from({ length: 9000 }, (_, index) => ({ offset: index * 8 * KiB, length: 4 * KiB }));
  runs.push({ offset: 80 * MiB, length: 3 * MiB }, { offset: 90 * MiB, length: 100 });
  const size = 90 * MiB + 100;
  const writes = runs.map(({ offset, length }) => ({ offset, bytes: Buffer.alloc(length, 1) }));
  const fd = openSync(makeDisk({ size, writes }), "r");
  const found = await findData(fd, size).finally(() => closeSync(fd));
  // A filesystem may fill small holes in, but not these.
  expect(found.slice(-2)).toEqual(runs.slice(-2));
  let next = 0;
  for (const { offset, length } of runs) {
    while (found[next].offset + found[next].length <= offset) next++;
    expect(found[next].offset <= offset && offset + length <= found[next].offset + found[next].length).toBe(true);
  }
});
