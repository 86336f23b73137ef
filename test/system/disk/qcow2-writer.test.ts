import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, it } from "vitest";
import { type Disk, readerOf } from "../../../src/disk/disk.js";
import { type Extent, unite } from "../../../src/disk/extents.js";
import { MAX_RUNS } from "../../../src/disk/qcow2.js";
import { planQcow2 } from "../../../src/disk/qcow2-writer.js";
import { withSources } from "../../../src/disk/source-file.js";
import { GiB, KiB, makeDisk, MiB, noise, readAt } from "../../support/disks.js";
import { must } from "../../support/process.js";

const BACKING = { name: "disk.raw", format: "raw" } as const;
const disksOf = (size: number, runs: Extent[], seed: string) =>
  makeDisk({ size, writes: runs.map(({ offset, length }) => ({ offset, bytes: noise(length, seed + offset) })) });

/** Writes `upper` as a layer over `lower`, has qemu check it, and gives its cluster size. */
async function expectSoundLayer(lower: string, upper: string) {
  const layer = join(dirname(lower), "layer.qcow2");
  await withSources(async (sources) => {
    const [old, disk] = [await sources.open(lower), await sources.open(upper)];
    const { tables, content } = planQcow2(disk, unite([...old.pieces, ...disk.pieces]), BACKING);
    const bytes = Buffer.alloc(content.size);
    await readerOf({ ...content, pieces: content.pieces.slice(1) }).read(bytes, 0);
    writeFileSync(layer, bytes.fill(tables, 0, tables.length));
  }, "parts");
  expect(await must("qemu-img", ["check", layer])).toContain("No errors");
  await must("qemu-img", ["compare", "-f", "qcow2", "-F", "raw", layer, upper]);
  return 2 ** readAt(layer, 20, 4).readUInt32BE();
}

it("writes layers that qemu finds sound, and reads as the disk", async () => {
  const runsIn = (size: number) =>
    fc.array(fc.record({ offset: fc.nat(size - 1), length: fc.constantFrom(1, 4 * KiB, 70 * KiB, MiB) }), {
      maxLength: 6,
    });
  const sizes = [512, 4608, 2 * MiB, 2 * MiB + 512, 600 * MiB, 5 * GiB];
  const pair = fc
    .tuple(fc.constantFrom(...sizes), fc.constantFrom(...sizes))
    .map((two) => two.toSorted((a, b) => a - b))
    .chain(([small, large]) => fc.tuple(fc.constant(small), runsIn(small), fc.constant(large), runsIn(large)));
  await fc.assert(
    fc.asyncProperty(pair, async ([small, old, large, fresh]) => {
      await expectSoundLayer(disksOf(small, old, "old"), disksOf(large, fresh, "new"));
    }),
    { numRuns: 25, seed: 15 },
  );
});

it("takes small clusters for scattered blocks, and large ones for long runs", async () => {
  // Past 8 MiB, the counts of small clusters need a second block.
  const scattered = Array.from({ length: 1100 }, (_, index) => ({ offset: index * 64 * KiB, length: 8 * KiB }));
  const empty = () => disksOf(128 * MiB, [], "");
  expect(await expectSoundLayer(empty(), disksOf(128 * MiB, scattered, ""))).toBe(4 * KiB);
  expect(await expectSoundLayer(empty(), disksOf(128 * MiB, [{ offset: 4096, length: 8 * MiB }], ""))).toBe(64 * KiB);
});

it("plans no layer that our reader would refuse", () => {
  const spaced = (step: number): Disk => {
    const pieces = Array.from({ length: MAX_RUNS + 1 }, (_, index) => ({ offset: index * step, length: 4096 }));
    return { size: 64 * GiB, pieces: pieces.map((piece) => ({ ...piece, file: null, fileOffset: 0 })) };
  };
  const [close, apart] = [spaced(32 * KiB), spaced(128 * KiB)];
  expect(planQcow2(close, close.pieces, BACKING).tables.readUInt32BE(20)).toBe(16);
  expect(planQcow2(apart, apart.pieces, BACKING)).toBeNull();
});
