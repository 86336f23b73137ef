import { closeSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { rootOfFile } from "../../../src/artifact/integrity.js";
import { piecesOf } from "../../../src/disk/disk.js";
import { roundedOut } from "../../../src/disk/extents.js";
import { withOutput } from "../../../src/pipeline/output-file.js";
import { Assembly } from "../../../src/remote/assembly.js";
import { PackWorker } from "../../../src/remote/packs/worker.js";
import { noise } from "../../support/disks.js";
import { tempDir } from "../../support/home.js";

const BLOCK = 4096;
const SOURCE = Buffer.concat([noise(1000 * BLOCK), Buffer.alloc(24 * BLOCK)]);

/** A stretch of the source, after a hole. The long ones together pass what one batch holds. */
const stretch = fc.record({
  gap: fc.constantFrom(0, 0, 0, 1, 15, 16, 100),
  count: fc.oneof(fc.integer({ min: 1, max: 40 }), fc.constantFrom(16, 32, 700)),
  from: fc.nat(1023),
  delivery: fc.nat(2),
});

test("blocks that arrive in any order and grouping make the file, and its root", async () => {
  const source = join(tempDir(), "source");
  writeFileSync(source, SOURCE);
  const fd = openSync(source, "r");
  const worker = new PackWorker(null, new AbortController().signal);

  const stretches = fc.array(stretch, { minLength: 1, maxLength: 14, size: "max" });
  const property = fc.asyncProperty(stretches, fc.constantFrom(0, 100, -9 * BLOCK), async (list, cut) => {
    const deliveries: number[][] = [[], [], []];
    const data = [];
    const parts = [];
    let block = 0;
    for (const { gap, count, from, delivery } of list) {
      const first = Math.min(from, 1024 - count);
      deliveries[delivery].push(first, count, (block += gap));
      data.push({ offset: block * BLOCK, length: count * BLOCK });
      parts.push(Buffer.alloc(gap * BLOCK), SOURCE.subarray(first * BLOCK, (first + count) * BLOCK));
      block += count;
    }
    const size = block * BLOCK - cut;
    const outline = { size, pieces: piecesOf(roundedOut(data, BLOCK, size), null) };

    const path = join(tempDir(), "file");
    const root = await withOutput(path, outline, async (file) => {
      const assembly = new Assembly(outline, file, true, () => {});
      await Promise.all(deliveries.map((moves) => assembly.add(moves, (delivery) => worker.copy(fd, delivery))));
      worker.flush();
      return assembly.root(path, {});
    });
    expect(readFileSync(path).equals(Buffer.concat(parts, size))).toBe(true);
    expect(root).toBe(await rootOfFile(path, "", {}));
  });
  await fc.assert(property, { seed: 1, numRuns: 60 }).finally(() => closeSync(fd));
});
