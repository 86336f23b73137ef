import { readFileSync, writeFileSync } from "node:fs";
import { createHash } from "node:crypto";
import { join } from "node:path";
import { blake3 } from "@napi-rs/blake-hash";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { rootOfFile } from "../../../src/artifact/integrity.js";
import { parseDescriptor } from "../../../src/artifact/parse.js";
import { canonicalTime, now, toUtc } from "../../../src/artifact/timestamp.js";
import { Snapshot, SnapshotIntegrityError } from "../../../src/sdk/index.js";
import {
  allocated,
  anyLayout,
  diskOf,
  flipBit,
  KiB,
  makeDisk,
  makeSnapshot,
  MiB,
  noise,
  PINNED_IMAGE,
} from "../../support/disks.js";
import { fixture, tempDir, useHome } from "../../support/home.js";

const vectors = JSON.parse(readFileSync(fixture("vectors.json"), "utf8"));
const rootOf = (snapshot: Snapshot) => snapshot.toJSON().integrity?.digest;

/** The definition, with none of the shortcuts. */
function plainRoot(file: Buffer) {
  const hash = (tag: string, ...parts: Buffer[]) =>
    blake3(Buffer.concat([Buffer.from(`msb-file-merkle-blake3-v1\0${tag}\0`), ...parts]));
  const height = Math.ceil(Math.log2(Math.max(1, Math.ceil(file.length / 65536))));
  const padded = Buffer.concat([file], 2 ** height * 65536);
  const node = (level: number, index: number): Buffer =>
    level === 0
      ? hash("leaf", padded.subarray(index * 65536, (index + 1) * 65536))
      : hash("parent", node(level - 1, index * 2), node(level - 1, index * 2 + 1));
  const shape = [BigUint64Array.of(BigInt(file.length)), Uint32Array.of(65536, height)].map((numbers) =>
    Buffer.from(numbers.buffer),
  );
  return `blake3:${hash("root", ...shape, node(height, 0)).toString("hex")}`;
}

describe("the Merkle root", () => {
  test.each(vectors.merkle)("is msb's for a file of $size bytes", async ({ size, fills, root }) => {
    const writes = fills.map(({ offset, length, byte }) => ({ offset, bytes: Buffer.alloc(length, byte) }));
    // An empty file is no disk, and cannot be captured.
    if (size === 0) return expect(await rootOfFile(makeDisk({ size, writes }), "hashing", {})).toBe(root);
    const snapshot = await makeSnapshot("v", { size, writes });
    expect((await snapshot.verify()).upper).toEqual({
      kind: "verified",
      algorithm: "msb-file-merkle-blake3-v1",
      digest: root,
    });
  });

  test("follows the definition, and the bytes survive create, save and load, for any layout", async () => {
    await fc.assert(
      fc.asyncProperty(anyLayout, fc.constantFrom("a.tar", "a.tar.zst"), async (layout, name) => {
        useHome();
        const source = makeDisk(layout);
        const bytes = readFileSync(source);
        const made = await Snapshot.builder("s").fromDisk(source, PINNED_IMAGE).recordIntegrity().create();
        expect(rootOf(made)).toBe(plainRoot(bytes));
        const archive = join(tempDir(), name);
        await made.saveTo(archive);
        useHome();
        const loaded = await Snapshot.load(archive);
        expect(readFileSync(diskOf(loaded)).equals(bytes)).toBe(true);
        expect(allocated(diskOf(loaded))).toBeLessThanOrEqual(allocated(source) + 8 * KiB);
      }),
      { seed: 1, numRuns: 40 },
    );
  });

  test("is the same when several threads share a disk", async () => {
    const writes = Array.from({ length: 30 }, (_, index) => ({
      offset: index * (3 * MiB + 4 * KiB),
      bytes: noise(2 * MiB + 5, index),
    }));
    const snapshot = await makeSnapshot("wide", { size: 100 * MiB + 3, writes });
    expect(rootOf(snapshot)).toBe(plainRoot(readFileSync(diskOf(snapshot))));
  });

  test("notices a flipped bit in data and in a hole", async () => {
    for (const offset of [5, 6 * MiB]) {
      const snapshot = await makeSnapshot(`at-${offset}`);
      flipBit(diskOf(snapshot), offset);
      await expect(snapshot.verify()).rejects.toThrow(SnapshotIntegrityError);
    }
  });
});

test.each(["sha256", "msb-sparse-sha256-v1"])("verify computes %s, and reports its holes too", async (algorithm) => {
  // The second write lies across a step of the progress.
  const writes = [4 * KiB, 64 * MiB - 8 * KiB].map((offset) => ({ offset, bytes: noise(16 * KiB, offset) }));
  const { path } = await makeSnapshot("s", { size: 150 * MiB, writes });
  const bytes = readFileSync(diskOf({ path }));
  const hash = createHash("sha256");
  if (algorithm !== "sha256") hash.update(`${algorithm}\0`).update(BigUint64Array.of(BigInt(bytes.length)));
  const digest = `sha256:${hash.update(bytes).digest("hex")}`;
  const descriptor = JSON.parse(readFileSync(join(path, "snapshot.json"), "utf8"));
  descriptor.state.upper.integrity = { algorithm, digest };
  writeFileSync(join(path, "snapshot.json"), JSON.stringify(descriptor));

  const snapshot = await Snapshot.open("s");
  const seen = [];
  const { upper } = await snapshot.verify({ onProgress: ({ done, total }) => seen.push([done, total]) });
  expect(upper).toEqual({ kind: "verified", algorithm, digest });
  expect(seen).toEqual(
    [0, 64 * MiB, 64 * MiB + 8 * KiB, 128 * MiB + 8 * KiB, 150 * MiB].map((done) => [done, 150 * MiB]),
  );
  flipBit(diskOf(snapshot), 7 * MiB);
  await expect(snapshot.verify()).rejects.toThrow(SnapshotIntegrityError);
});

describe("a descriptor", () => {
  test.each(vectors.descriptors)("has msb's digest $digest, however it is formatted", ({ bytes, digest }) => {
    const value = JSON.parse(bytes);
    const reversed = Object.fromEntries(Object.entries(value).toReversed());
    for (const text of [bytes, JSON.stringify(value, null, 2), JSON.stringify(reversed)]) {
      expect(parseDescriptor(Buffer.from(text), "test")).toMatchObject({ text: bytes, digest });
    }
  });

  test("keeps nanoseconds, in UTC, with no trailing zeros", () => {
    expect(canonicalTime("2027-01-01T06:00:00.500+02:00")).toBe("2027-01-01T04:00:00.5Z");
    expect(canonicalTime("2027-01-01T00:00:10.000000000Z")).toBe("2027-01-01T00:00:10Z");
    expect(canonicalTime("2026-12-31T23:30:00.123456789-01:00")).toBe("2027-01-01T00:30:00.123456789Z");
    expect(toUtc("2027-02-30T00:00:00Z")).toBeNull();
  });

  test("never gets the same time twice", () => {
    const times = Array.from({ length: 2000 }, () => toUtc(now()));
    expect([...new Set(times)].toSorted()).toEqual(times);
  });
});
