import fc from "fast-check";
import { expect } from "vitest";
import { openFile } from "../../src/guestfs/read.js";
import { MsbsnapError } from "../../src/errors.js";
import { readAt } from "./disks.js";
import { BLOCK, diff, guestOn, list, readerOf, unusedOn } from "./ext4.js";

/**
 * Damages a few bytes of `blocks` at a time, on top of `base`, and reads all there is. Each attempt has to end, in a
 * result or in one of our own errors. Gives how often each happened.
 */
export async function fuzzReader(file: string, blocks: number[], numRuns: number, base = new Map<number, number>()) {
  // Most of a block is padding, so aim at the words that hold something.
  const words = blocks
    .map((block) => {
      const bytes = readAt(file, block * BLOCK, BLOCK);
      const offsets = Array.from({ length: BLOCK / 4 }, (_, index) => index * 4);
      return offsets.filter((at) => bytes.readUInt32LE(at) !== 0).map((at) => block * BLOCK + at);
    })
    .filter((offsets) => offsets.length > 0);
  const byte = fc.oneof(fc.constantFrom(0, 1, 2, 0x7f, 0x80, 0xff), fc.nat(255));
  const patch = fc
    .tuple(fc.nat(words.length - 1), fc.noBias(fc.nat()), fc.nat(7), byte)
    .map(([block, word, shift, value]) => [words[block][word % words[block].length] + shift, value] as const);

  const outcomes = { read: 0, refused: 0 };
  const property = fc.asyncProperty(fc.array(patch, { minLength: 1, maxLength: 6 }), async (patches) => {
    const disk = readerOf(file, new Map([...base, ...patches]));
    await unusedOn(disk);
    try {
      const entries = await list(disk);
      for (const { path, sizeBytes } of entries.filter(({ type }) => type === "file").slice(0, 12))
        await (await openFile(await guestOn(disk), path)).read(Buffer.alloc(Math.min(sizeBytes, 100_000)), 0);
      await diff(readerOf(file, base), disk);
      outcomes.read++;
    } catch (error) {
      expect(error).toBeInstanceOf(MsbsnapError);
      outcomes.refused++;
    }
  });
  await fc.assert(property, { seed: Number(process.env.FUZZ_SEED ?? 5), numRuns });
  return outcomes;
}

export const range = (first: number, count: number) => Array.from({ length: count }, (_, index) => first + index);
