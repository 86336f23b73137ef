// Whatever the bytes, a reader gives the right answer or one of our errors: never a wrong disk, and never a crash.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { diskOf as storedDisk, storedSizeOf } from "../../../src/archive/tar/format.js";
import { TarReader } from "../../../src/archive/tar/reader.js";
import { parseDescriptor } from "../../../src/artifact/parse.js";
import { endOf, type Extent } from "../../../src/disk/extents.js";
import { applyQcow2 } from "../../../src/disk/qcow2.js";
import { withSources } from "../../../src/disk/source-file.js";
import { MsbsnapError, Snapshot } from "../../../src/sdk/index.js";
import { EXPECTED, extracted, fileWith, loadBytes, saved, tarred } from "../../support/archives.js";
import { diskOf, KiB, makeSnapshot, noise, sha256File } from "../../support/disks.js";
import { fixture, useHome } from "../../support/home.js";

/** `FUZZ_SCALE=50 FUZZ_SEED=7` gives a longer run over other inputs. */
const runs = (count: number) => ({
  seed: Number(process.env.FUZZ_SEED ?? 3),
  numRuns: count * Number(process.env.FUZZ_SCALE ?? 1),
});

/** Null if it was refused with one of our errors. */
async function orRefused<T>(read: () => T | Promise<T>) {
  try {
    return await read();
  } catch (error) {
    if (error instanceof MsbsnapError) return null;
    throw error;
  }
}

const anyByte = fc.oneof(fc.nat(255), fc.constantFrom(0, 1, 0x80, 0xff, ...Buffer.from("0179 \n,=SxgLK5")));

/** Copies of `bytes` with a few changed, at places that `where` picks. */
const mutationsOf = (bytes: Buffer, where: fc.Arbitrary<number>) =>
  fc.array(fc.tuple(where, anyByte), { minLength: 1, maxLength: 4 }).map((changes) => {
    const copy = Buffer.from(bytes);
    for (const [at, byte] of changes) copy[at] = byte;
    return copy;
  });

function expectInOrder(extents: readonly Extent[], size: number) {
  const sound = extents.every(
    (extent, index) => extent.length > 0 && extent.offset >= (index > 0 ? endOf(extents[index - 1]) : 0),
  );
  expect(sound && endOf(extents.at(-1) ?? { offset: 0, length: 0 }) <= size).toBe(true);
}

const smallSnapshot = () =>
  makeSnapshot("s", {
    size: 64 * KiB,
    writes: Array.from({ length: 6 }, (_, run) => ({ offset: run * 8 * KiB, bytes: noise(16, run) })),
  });

describe("tar", () => {
  /** Without this, nearly every change to a header would stop at its checksum. */
  function withChecksums(tar: Buffer) {
    for (let at = tar.indexOf("ustar"); at >= 0; at = tar.indexOf("ustar", at + 1)) {
      if (at % 512 !== 257) continue;
      const header = tar.subarray(at - 257, at + 255).fill(" ", 148, 156);
      const sum = header.reduce((total, byte) => total + byte, 0);
      header.write(`${sum.toString(8).padStart(6, "0")}\0`, 148);
    }
    return tar;
  }

  /** Bytes that are not zero, and their neighbours: the disk's data is nearly all zeros. */
  const meaningful = (tar: Buffer) =>
    fc
      .tuple(fc.constantFrom(...[...tar.keys()].filter((at) => tar[at] !== 0)), fc.nat(1))
      .map(([at, nudge]) => at + nudge);

  async function walk(tar: Buffer) {
    let position = 0;
    const reader = new TarReader({
      async read(target) {
        const count = tar.copy(target, 0, position);
        position += count;
        return count;
      },
    });
    for (let member = await reader.next(); member; member = await reader.next()) {
      expect(member.path).not.toMatch(/^\/|(^|\/)\.\.(\/|$)/);
      expect(Number.isSafeInteger(member.size) && member.size >= 0).toBe(true);
      expectInOrder(storedDisk(member).pieces, member.size);
      await reader.read(Buffer.alloc(Math.min(storedSizeOf(member), tar.length + 1)));
    }
  }

  it.each(["--format=gnu", "--sparse-version=0.0", "--sparse-version=0.1", "--sparse-version=1.0"])(
    "gives only safe paths and sound maps from a changed tar -S %s",
    async (flag) => {
      const flags = flag.includes("gnu") ? ["-S", flag] : ["-S", "--format=pax", flag];
      const tar = readFileSync(await tarred((await smallSnapshot()).path, [...flags, "-b1"]));
      await fc.assert(
        fc.asyncProperty(mutationsOf(tar, meaningful(tar)), async (changed) => {
          await orRefused(() => walk(withChecksums(changed)));
        }),
        runs(500),
      );
    },
  );

  it("loads a changed archive as the same snapshot or not at all", async () => {
    const snapshot = await smallSnapshot();
    const tar = readFileSync(await saved(snapshot, "s.tar"));
    await fc.assert(
      fc.asyncProperty(mutationsOf(tar, meaningful(tar)), async (changed) => {
        useHome();
        const loaded = await orRefused(() => loadBytes(withChecksums(changed)));
        if (!loaded) expect(await Snapshot.list()).toEqual([]);
        else
          expect([loaded.digest, sha256File(diskOf(loaded))]).toEqual([snapshot.digest, sha256File(diskOf(snapshot))]);
      }),
      runs(150),
    );
  });
});

describe.each(["0.6.6-integrity.tar.zst", "0.6.18-clean.tar.zst", "0.7.2-two-layers.msb"])(
  "the descriptor of %s",
  (name) => {
    async function descriptor() {
      const folder = await extracted(fixture(name));
      const path = EXPECTED[name]?.tar_entries[0];
      return readFileSync(path ? join(folder, path) : join((await Snapshot.load(fixture(name))).path, "snapshot.json"));
    }

    /** What is accepted has a canonical form that means the same, and names no file outside its folder. */
    async function expectStable(bytes: Buffer) {
      const descriptor = await orRefused(() => parseDescriptor(bytes, "it"));
      if (!descriptor) return;
      expect(parseDescriptor(Buffer.from(descriptor.text), "it")).toEqual(descriptor);
      for (const { file } of descriptor.layers) expect(file).toMatch(/^(layers\/)?(?!\.\.?$)[^/]+$/);
    }

    it("is refused or stable with any bytes changed", async () => {
      const bytes = await descriptor();
      await fc.assert(fc.asyncProperty(mutationsOf(bytes, fc.nat(bytes.length - 1)), expectStable), runs(1000));
    });

    it("is refused or stable with any value in any field", async () => {
      const text = String(await descriptor());
      const pathsIn = (value: unknown): string[][] =>
        Object.entries(typeof value === "object" ? (value ?? {}) : {}).flatMap(([key, inner]) => [
          [key],
          ...pathsIn(inner).map((path) => [key, ...path]),
        ]);
      const awkward = [
        "..",
        "a/b",
        "",
        -1,
        2 ** 53,
        0.5,
        "\ud800",
        "0000-01-01T00:00:00+23:59",
        "9999-12-31T23:59:60-23:59",
      ];
      const values = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom(undefined, ...awkward));
      await fc.assert(
        fc.asyncProperty(fc.constantFrom(...pathsIn(JSON.parse(text))), values, (path, value) => {
          const root = JSON.parse(text);
          path.slice(0, -1).reduce((inner, key) => inner[key], root)[path.at(-1) as string] = value;
          return expectStable(Buffer.from(JSON.stringify(root)));
        }),
        runs(1500),
      );
    });
  },
);

describe("qcow2", () => {
  it("maps a changed layer only to bytes of its own file", async () => {
    const name = "0.7.2-two-layers.msb";
    const layer = readFileSync(join(await extracted(fixture(name)), EXPECTED[name].tar_entries[2]));
    const l1 = Number(layer.readBigUInt64BE(40));
    const l2 = layer.readUInt32BE(l1 + 4);
    const where = fc.oneof(fc.nat(103), fc.integer({ min: l1, max: l1 + 15 }), fc.integer({ min: l2, max: l2 + 63 }));
    const path = fileWith("");
    await fc.assert(
      fc.asyncProperty(mutationsOf(layer, where), async (changed) => {
        writeFileSync(path, changed);
        const lower = { size: 0, pieces: [] };
        const disk = await orRefused(() => withSources(async (sources) => applyQcow2(await sources.open(path), lower)));
        if (!disk) return;
        expectInOrder(disk.pieces, disk.size);
        expect(disk.pieces.every((piece) => piece.fileOffset + piece.length <= layer.length)).toBe(true);
      }),
      runs(500),
    );
  });
});
