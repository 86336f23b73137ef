import { execFileSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { decompress } from "./zstd.js";
import { ImageNotFoundError } from "../../src/errors.js";
import { diffTrees } from "../../src/guestfs/diff.js";
import { listTree } from "../../src/guestfs/list.js";
import { Guest } from "../../src/guestfs/overlay/guest.js";
import { chunksOf, openFile } from "../../src/guestfs/read.js";
import { findUnused } from "../../src/guestfs/ext4/unused.js";
import type { DiskReader, Extent } from "../../src/disk/extents.js";
import { PINNED_IMAGE, readAt } from "./disks.js";
import { fixture, tempDir } from "./home.js";
import { must, BIN } from "./process.js";

export const BLOCK = 4096;

/** Unpacks the disk of a real guest. */
export function guestDisk(state: "clean" | "crashed") {
  const dir = tempDir();
  const input = decompress(readFileSync(fixture(`0.6.18-${state}.tar.zst`)));
  execFileSync("tar", ["-x", "--strip-components=2", "-C", dir], { input });
  return join(dir, "upper.ext4");
}

/** Reads `file` with the bytes in `patches` replaced. It fails on a read that a real disk would refuse. */
export function readerOf(file: string, patches = new Map<number, number>()): DiskReader {
  const { size } = statSync(file);
  return {
    size,
    async read(target, offset) {
      if (!Number.isSafeInteger(offset) || offset < 0 || offset + target.length > size)
        throw new RangeError(`read of ${target.length} at ${offset}`);
      readAt(file, offset, target.length).copy(target);
      for (const [at, byte] of patches) if (at >= offset && at < offset + target.length) target[at - offset] = byte;
    },
  };
}

export const unusedOn = (disk: DiskReader) => findUnused(disk, [{ offset: 0, length: disk.size }]);

export async function provenUnused(file: string): Promise<Extent[]> {
  const result = await unusedOn(readerOf(file));
  if ("keptBecause" in result) throw new Error(`kept because ${result.keptBecause}`);
  return result.unused;
}

export async function collect<Item>(items: AsyncIterable<Item>) {
  const all: Item[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** A guest whose image is not at hand. */
export const guestOn = (disk: DiskReader) =>
  Guest.open(disk, { flat: false, openImage: async () => new ImageNotFoundError("No image", "Get it.") });

export const list = async (disk: DiskReader, path = "/") =>
  (await collect(listTree(await guestOn(disk), { path, depth: Infinity }))).flat();
export const diff = async (a: DiskReader, b: DiskReader) =>
  (await collect(diffTrees(await guestOn(a), await guestOn(b), {}))).flat();

export async function cat(disk: DiskReader, path: string) {
  return Buffer.concat(await collect(chunksOf(await openFile(await guestOn(disk), path), {})));
}

/** Captures a disk file through the CLI, outside any home. Gives the snapshot's path. */
export async function snapshotOf(disk: string, ...flags: string[]) {
  const dir = tempDir();
  await must(process.execPath, [
    BIN,
    "create",
    "it",
    "--from-disk",
    disk,
    "--image",
    PINNED_IMAGE,
    "--dest-dir",
    dir,
    ...flags,
  ]);
  return join(dir, "it");
}
