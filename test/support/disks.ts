import { createCipheriv, createHash } from "node:crypto";
import { closeSync, ftruncateSync, openSync, readdirSync, readFileSync, readSync, statSync, writeSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { Snapshot, type SnapshotBuilder } from "../../src/sdk/index.js";
import { tempDir } from "./home.js";

export const [KiB, MiB, GiB] = [2 ** 10, 2 ** 20, 2 ** 30];
export const PINNED_IMAGE = `localhost/tiny:test@sha256:${"ab".repeat(32)}`;

export interface Layout {
  size: number;
  writes: Array<{ offset: number; bytes: Buffer }>;
}

/** Incompressible bytes, the same for the same seed. */
export function noise(length: number, seed: number | string = 1) {
  const key = createHash("sha256").update(String(seed)).digest();
  return createCipheriv("aes-256-ctr", key, Buffer.alloc(16)).update(Buffer.alloc(length));
}

export function writeAt(path: string, offset: number, bytes: Buffer) {
  const fd = openSync(path, "r+");
  writeSync(fd, bytes, 0, bytes.length, offset);
  closeSync(fd);
}

export function readAt(path: string, offset: number, length: number) {
  const [fd, bytes] = [openSync(path, "r"), Buffer.alloc(length)];
  readSync(fd, bytes, 0, length, offset);
  closeSync(fd);
  return bytes;
}

export function flipBit(path: string, offset = 0) {
  writeAt(path, offset, Buffer.from([readAt(path, offset, 1)[0] ^ 1]));
}

/** A sparse file that is no filesystem. By default 8 MiB, with data at 0 and at 3 MiB. */
export function makeDisk(layout: Layout = smallLayout(), path = join(tempDir(), "disk.raw")) {
  const fd = openSync(path, "w");
  for (const { offset, bytes } of layout.writes) writeSync(fd, bytes, 0, bytes.length, offset);
  ftruncateSync(fd, layout.size);
  closeSync(fd);
  return path;
}

export const smallLayout = (seed: number | string = 1): Layout => ({
  size: 8 * MiB,
  writes: [
    { offset: 0, bytes: noise(20 * KiB, seed) },
    { offset: 3 * MiB, bytes: noise(100 * KiB, `${seed}b`) },
  ],
});

/** Sizes and runs that fall on, and just beside, the edges of sectors, blocks, leaves and batches. */
export const anyLayout: fc.Arbitrary<Layout> = (() => {
  const nearEdge = (most: number) =>
    fc
      .tuple(fc.constantFrom(512, 4 * KiB, 64 * KiB, MiB), fc.nat(most), fc.constantFrom(0, 0, 0, -1, 1, 77))
      .map(([unit, at, nudge]) => Math.max(0, at - (at % unit) + nudge));
  const write = fc.record({
    offset: nearEdge(12 * MiB),
    length: fc.oneof(nearEdge(200 * KiB), nearEdge(5 * MiB)),
    zeros: fc.nat(4),
  });
  return fc.record({ size: nearEdge(12 * MiB), writes: fc.array(write, { maxLength: 8 }) }).map(({ size, writes }) => ({
    size: Math.max(1, size),
    writes: writes.map(({ offset, length, zeros }) => ({
      offset,
      bytes: zeros === 0 ? Buffer.alloc(length) : noise(length, offset),
    })),
  }));
})();

/** A snapshot with integrity in the current home, of a disk made from `layout`. */
export function makeSnapshot(
  name: string,
  layout = smallLayout(name),
  configure = (builder: SnapshotBuilder) => builder,
) {
  return configure(Snapshot.builder(name).fromDisk(makeDisk(layout), PINNED_IMAGE).recordIntegrity()).create();
}

export const diskOf = (snapshot: { path: string }) => join(snapshot.path, "upper.ext4");
export const allocated = (path: string) => statSync(path).blocks * 512;
export const sha256File = (path: string) => createHash("sha256").update(readFileSync(path)).digest("hex");

/** Every entry under a folder with its size and change time, to show that nothing was touched. */
export function stateOf(folder: string) {
  return readdirSync(folder, { recursive: true })
    .map(String)
    .toSorted()
    .map((name) => `${name} ${statSync(join(folder, name)).size} ${statSync(join(folder, name)).ctimeMs}`);
}
