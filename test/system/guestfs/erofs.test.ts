import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { MsbsnapError } from "../../../src/errors.js";
import { openErofs } from "../../../src/guestfs/erofs/filesystem.js";
import { readLink } from "../../../src/guestfs/node.js";
import { tarOf } from "../../../src/guestfs/tar/stream.js";
import { walk } from "../../../src/guestfs/walk.js";
import { census, imageFiles, inFolder, withMountedImage, writeAll } from "../../support/guests.js";
import { readerOf } from "../../support/ext4.js";
import { tempDir } from "../../support/home.js";
import { IMAGE, msb, packImage } from "../../support/msb.js";
import { must } from "../../support/process.js";

/** It fails on a read that a real file would refuse. */
const diskOf = (bytes: Buffer) => ({
  size: bytes.length,
  async read(target: Buffer, offset: number) {
    if (!Number.isSafeInteger(offset) || offset < 0 || offset + target.length > bytes.length)
      throw new RangeError(`read of ${target.length} at ${offset}`);
    bytes.copy(target, 0, offset);
  },
});

async function readAll(files: Buffer[]) {
  let xattrs = 0;
  for await (const visits of walk({ path: "/", node: await openErofs(files.map(diskOf)) })) {
    for (const { name, node } of visits) {
      if (/^\.{0,2}$|[/\0]/.test(name)) throw new Error(`the name ${name} got through`);
      node.modified.toISOString();
      xattrs += (await node.xattrs()).size;
      if (node.kind === "symlink") await readLink(node);
      if (node.kind === "file") await (await node.content()).read(Buffer.alloc(Math.min(node.size, 20_000)), 0);
    }
  }
  return xattrs;
}

// msb leaves these parts of the format unused today.
test.each([["-T1000"], ["-Eforce-inode-extended"], ["--chunksize=8192"]])(
  "reads mkfs.erofs %s as the kernel does",
  async (option) => {
    const [source, image, out] = [tempDir(), join(tempDir(), "image"), tempDir()];
    await inFolder(
      source,
      `
    mkdir d; for size in 0 1 4096 5000 20000; do head -c $size /dev/urandom > d/$size; done
    setfattr -n user.shared -v same d/*; setfattr -n user.own -v mine d/1; chown 7:8 d/1; ln d/1 twin; ln -s d/1 link`,
    );
    await must("mkfs.erofs", [option, image, source]);
    async function* entries() {
      for await (const visits of walk({ path: "/", node: await openErofs([readerOf(image)]) }))
        for (const { path, node } of visits) yield { path: path.slice(1), node };
    }
    await must("tar", ["-xp", "--xattrs", "-C", out], { input: await buffer(tarOf(entries())) });
    expect(census(out)).toEqual(await withMountedImage([image], census));
  },
);

test("refuses a compressed image as unsupported", async () => {
  const [source, image] = [tempDir(), join(tempDir(), "image")];
  writeAll(source, { text: "a".repeat(100_000) });
  await must("mkfs.erofs", ["-zlz4", image, source]);
  await expect(readAll([readFileSync(image)])).rejects.toMatchObject({ code: "unsupported" });
});

test("a damaged image is read or refused, and never crashes the reader", async () => {
  const [first, second] = [tempDir(), tempDir()];
  writeAll(first, { "etc/a": "a", "etc/sub/big": Buffer.alloc(9000, 1), "etc/empty": "" });
  writeAll(second, { "opt/b": "b", "opt/.wh..wh..opq": "" });
  symlinkSync("../etc/a", join(second, "opt/link"));
  await must("mkfifo", [join(second, "opt/pipe")]);
  await msb(["load", "-i", await packImage(IMAGE, [first, second])], "0.7.2");
  const files = imageFiles(IMAGE).map((file) => readFileSync(file));
  // With its checksum on, no damage to the first block would get past the superblock.
  for (const file of files) file[1024 + 8] &= ~1;
  expect(await readAll([files[2]])).toBeGreaterThan(0);

  const outcomes = { read: 0, refused: 0 };
  const byte = fc.oneof(fc.constantFrom(0, 1, 2, 0x2e, 0x2f, 0x7f, 0x80, 0xff), fc.nat(255));
  const patches = fc.array(fc.tuple(fc.noBias(fc.nat()), fc.nat(7), byte), { minLength: 1, maxLength: 5 });
  // Most of a file is padding, so aim at the words that hold something.
  const words = files.map((file) =>
    Array.from({ length: file.length / 4 }, (_, index) => index * 4).filter(
      (at) => ![0, 0x01010101].includes(file.readUInt32LE(at)),
    ),
  );
  const property = fc.asyncProperty(fc.nat(2), patches, async (which, changes) => {
    const damaged = Buffer.from(files[which]);
    for (const [word, shift, value] of changes) damaged[words[which][word % words[which].length] + shift] = value;
    try {
      await readAll(which === 0 ? [damaged, ...files.slice(1)] : [damaged]);
      outcomes.read++;
    } catch (error) {
      expect(error).toBeInstanceOf(MsbsnapError);
      outcomes.refused++;
    }
  });
  await fc.assert(property, {
    seed: Number(process.env.FUZZ_SEED ?? 5),
    numRuns: Number(process.env.FUZZ_RUNS ?? 3000),
  });
  expect(Math.min(outcomes.read, outcomes.refused)).toBeGreaterThan(300);
});
