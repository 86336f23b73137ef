import fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { crc, crcAround, crcWord, FIRST_SEED } from "../../../src/guestfs/ext4/checksum.js";
import { decodeName } from "../../../src/guestfs/names.js";
import { Pace } from "../../../src/pacer.js";
import { findUnused } from "../../../src/guestfs/ext4/unused.js";
import { clip, type Extent } from "../../../src/disk/extents.js";
import { fuzzReader, range } from "../../support/ext4-fuzz.js";
import { readAt } from "../../support/disks.js";
import { BLOCK, cat, guestDisk, list, provenUnused, readerOf, unusedOn } from "../../support/ext4.js";

// Where things lie on the two guests' disks, by dumpe2fs and debugfs.
const JOURNAL = 774;
const SECRET = 33797;
const at = (block: number, offset = 0) => block * BLOCK + offset;
const blocks = (first: number, count = 1): Extent => ({ offset: at(first), length: at(count) });

const disks = { clean: "", crashed: "" };
beforeAll(() => {
  disks.clean = guestDisk("clean");
  disks.crashed = guestDisk("crashed");
});

const flipped = (file: string, offset: number) =>
  readerOf(file, new Map([[offset, readAt(file, offset, 1)[0] ^ 0xff]]));

describe("unused blocks", () => {
  test("include a deleted file's data, and all of a spent journal but its superblock", async () => {
    expect(readAt(disks.clean, at(SECRET), BLOCK).includes("DELETED-SECRET-MARKER")).toBe(true);
    const unused = await provenUnused(disks.clean);
    expect(clip(unused, blocks(SECRET))).toEqual([blocks(SECRET)]);
    expect(clip(unused, blocks(0, JOURNAL + 16384))).toEqual([blocks(JOURNAL + 1, 16383)]);
  });

  test("leave out the transactions that recovery needs", async () => {
    expect(clip(await provenUnused(disks.crashed), blocks(JOURNAL, 16384))).toEqual([blocks(JOURNAL + 37, 16384 - 37)]);
  });

  test("are looked for only in groups that hold data", async () => {
    const disk = readerOf(disks.clean);
    const reads: number[] = [];
    const watched = {
      ...disk,
      read: (target: Buffer, offset: number) => (reads.push(offset), disk.read(target, offset)),
    };
    const result = await findUnused(watched, [blocks(0, 774), blocks(SECRET), blocks(65536, 2)]);
    expect(result).toEqual({ unused: [expect.objectContaining({ offset: at(SECRET) })] });
    expect(reads).not.toContain(at(65536));
  });

  test.each([
    ["clean", 1024 + 0x38, "the disk does not hold ext4"],
    ["clean", 1024 + 0x78, "the superblock fails its checksum"],
    ["clean", at(1, 64 * 20 + 12), "the descriptor of block group 20 fails its checksum"],
    ["clean", at(33026, 100), "block group 1 has a bitmap that fails its checksum"],
    ["clean", at(260, 7 * 256 + 0x3c), "inode 8 fails its checksum"],
    ["crashed", at(JOURNAL, 0x1f), "the journal has a damaged superblock"],
    ["crashed", at(JOURNAL + 1, 15), "the journal has a damaged transaction (2)"],
    ["crashed", at(JOURNAL + 5, 2000), "the journal has a damaged transaction (2)"],
    ["crashed", at(JOURNAL + 36, 0x30), "the journal has a damaged transaction (3)"],
  ] as const)("are not claimed when the %s disk is damaged at %i", async (state, offset, keptBecause) => {
    expect(await unusedOn(flipped(disks[state], offset))).toEqual({ keptBecause });
  });

  test("are not claimed on a disk that is cut short, or tiny", async () => {
    const disk = readerOf(disks.clean);
    expect(await unusedOn({ ...disk, size: 2 ** 30 })).toEqual({
      keptBecause: "the filesystem is larger than its disk",
    });
    expect(await unusedOn({ ...disk, size: 0 })).toEqual({ keptBecause: "the disk does not hold ext4" });
  });

  test("pass on a read error and an abort", async () => {
    const disk = readerOf(disks.clean);
    await expect(unusedOn({ ...disk, read: () => Promise.reject(new Error("EIO")) })).rejects.toThrow("EIO");
    await expect(findUnused(disk, [], AbortSignal.abort(new Error("stop")))).rejects.toThrow("stop");
  });
});

describe("a crashed guest's journal", () => {
  test("is replayed", async () => {
    const disk = readerOf(disks.crashed);
    expect((await list(disk, "/root")).map(({ path }) => path)).toEqual(["/root/synced.txt"]);
    expect(String(await cat(disk, "/data/journal-only.txt"))).toBe("fsynced\n");
  });

  test("is replayed only as far as its last commit", async () => {
    const disk = flipped(disks.crashed, at(JOURNAL + 36));
    expect(String(await cat(disk, "/root/gone.txt"))).toContain("CRASH-DELETED-MARKER");
    await expect(cat(disk, "/data/journal-only.txt")).rejects.toMatchObject({ code: "file_not_found" });
  });
});

describe("random damage gives a result or a clear error", () => {
  const tables = [0, 1, 258, 260, JOURNAL, 17158, 17159, 33026, 33028, 33029, ...range(33540, 20)];
  const NO_CHECKSUMS = [1024 + 0x65, 0] as const;

  test.each([
    ["clean", "with", tables, []],
    ["clean", "without", tables, [NO_CHECKSUMS]],
    ["crashed", "with", [...tables, ...range(JOURNAL, 37)], []],
  ] as const)("on the %s disk, %s checksums", async (state, _, targets, base) => {
    const { read, refused } = await fuzzReader(disks[state], [...targets], 150, new Map(base));
    expect(Math.min(read, refused)).toBeGreaterThan(0);
  });
});

test("nonsense under good checksums never costs a file its block", async () => {
  const HELLO = blocks(33795);
  expect(String(readAt(disks.clean, HELLO.offset, 6))).toBe("hello\n");
  const original = readAt(disks.clean, 0, at(2));
  const seed = crc(FIRST_SEED, original.subarray(1024 + 0x68, 1024 + 0x78));
  const field = fc.oneof(fc.integer({ min: 1024, max: 1024 + 0x160 }), fc.integer({ min: at(1), max: at(1, 127) }));
  const patch = fc.tuple(fc.noBias(field), fc.constantFrom(0, 1, 2, 0x10, 0x80, 0xff));

  const outcomes = new Set<string>();
  const property = fc.asyncProperty(patch, async ([offset, byte]) => {
    const head = Buffer.from(original).fill(byte, offset, offset + 1);
    head.writeUInt32LE(crc(FIRST_SEED, head.subarray(1024, 2044)), 2044);
    for (const group of [0, 1]) {
      const descriptor = head.subarray(at(1, group * 64), at(1, group * 64 + 64));
      descriptor.writeUInt16LE(crcAround(crcWord(seed, group), descriptor, 0x1e, 2) & 0xffff, 0x1e);
    }
    const result = await unusedOn(
      readerOf(disks.clean, new Map([...head.entries()].filter(([i, b]) => b !== original[i]))),
    );
    outcomes.add(Object.keys(result)[0]);
    if ("unused" in result) expect([blocks(0, 2), HELLO].flatMap((kept) => clip(result.unused, kept))).toEqual([]);
  });
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 400) });
  expect(outcomes.size).toBe(2);
});

test("every file name has a text of its own", () => {
  const piece = fc.constantFrom("\\", "x", "5c", "ff", "a", "\xff", "\xc3", "\xa9", "\xef\xbf\xbd");
  const name = fc.array(piece, { maxLength: 6 }).map((pieces) => Buffer.from(pieces.join(""), "latin1"));
  const encode = (text: string) =>
    Buffer.from(
      Buffer.from(text)
        .toString("latin1")
        .replace(/\\x([89a-f][0-9a-f]|5c)/g, (_, hex) => String.fromCharCode(parseInt(hex, 16))),
      "latin1",
    );
  fc.assert(
    fc.property(name, (bytes) => encode(decodeName(bytes)).equals(bytes)),
    { seed: 1, numRuns: 5000 },
  );
  expect(decodeName(Buffer.from("caf\xe9", "latin1"))).toBe("caf\\xe9");
  expect(decodeName(Buffer.from("café\\x2d"))).toBe("café\\x2d");
});

test("sorting in pieces sorts", async () => {
  const numbers = fc.sample(fc.nat(), { seed: 1, numRuns: 20_001 });
  expect(await new Pace().sorted(numbers, (a, b) => a - b)).toEqual(numbers.toSorted((a, b) => a - b));
});
