import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { type Header, pack } from "tar-stream";
import { expect } from "vitest";
import { decompress } from "./zstd.js";
import { memberOf, paddingAfter, storedSizeOf } from "../../src/archive/tar/format.js";
import { encodeHeader } from "../../src/archive/tar/header.js";
import type { Extent } from "../../src/disk/extents.js";
import { type LoadOptions, type SaveOpts, Snapshot, type SnapshotRef } from "../../src/sdk/index.js";
import { currentHome, fixture, tempDir, useHome } from "./home.js";
import { must } from "./process.js";

export async function saved(snapshot: SnapshotRef, name = "out.tar.zst", options?: SaveOpts) {
  const path = join(tempDir(), name);
  await Snapshot.save(snapshot, path, options);
  return path;
}

/** Extracts an archive, plain or zstd, with GNU tar. Gives the folder. */
export async function extracted(archive: string) {
  const [folder, bytes] = [tempDir(), readFileSync(archive)];
  await must("tar", ["-xC", folder], { input: archive.endsWith(".tar") ? bytes : decompress(bytes) });
  return folder;
}

/** Packs all that `folder` holds with GNU tar, in the order of names. */
export async function tarred(folder: string, flags = ["-S"], members = readdirSync(folder)) {
  const path = join(tempDir(), "repacked.tar");
  await must("tar", [...flags, "--sort=name", "-cf", path, "-C", folder, ...members]);
  return path;
}

export const tarredFolder = (path: string, flags?: string[]) => tarred(dirname(path), flags, [basename(path)]);

export type TarEntry = Partial<Header> & { name: string; content?: Buffer | string };

/** A tar from a writer that shares no code with ours, and writes whatever it is told. */
export function tarOf(entries: TarEntry[]) {
  const packer = pack();
  for (const { content = "", ...header } of entries) packer.entry(header, content);
  packer.finalize();
  return buffer(packer as never);
}

/** The files under `folder` as entries for `tarOf`. */
export function entriesOf(folder: string): TarEntry[] {
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .map((path) => ({ name: path.slice(folder.length + 1), content: readFileSync(path) }));
}

/** One old-GNU sparse member whose runs are full of ones, with no end marker after it. */
export function sparseMember(path: string, size: number, runs: Extent[]) {
  const member = memberOf(path, size, runs);
  const stored = storedSizeOf(member);
  return Buffer.concat([encodeHeader(member), Buffer.alloc(stored, 1), Buffer.alloc(paddingAfter(stored))]);
}

export function fileWith(content: Buffer | string, name = "archive") {
  const path = join(tempDir(), name);
  writeFileSync(path, content);
  return path;
}

export const loadBytes = (bytes: Buffer, options?: LoadOptions) =>
  Snapshot.load(Readable.from([bytes]), undefined, options);

/** Loads into a new home, which has to stay empty. */
export async function expectRefused(
  archive: string | Buffer,
  message: RegExp,
  code = "snapshot_integrity",
  options?: LoadOptions,
) {
  useHome();
  await expect(
    typeof archive === "string" ? Snapshot.load(archive, undefined, options) : loadBytes(archive, options),
  ).rejects.toMatchObject({
    code,
    message: expect.stringMatching(message),
  });
  expect(readdirSync(currentHome())).toEqual([]);
}

export const EXPECTED = JSON.parse(readFileSync(fixture("expected.json"), "utf8")).fixtures;

/** Lays a fixture's snapshots out in the current home as the msb that wrote it does. Gives the head's folder. */
export async function installFixture(name: string, folderName: string) {
  const [source, target] = [await extracted(fixture(name)), join(currentHome(), "snapshots", folderName)];
  const { head, snapshots, tar_entries } = EXPECTED[name];
  mkdirSync(dirname(target), { recursive: true });
  if (!head.startsWith("snap_")) {
    await must("mv", [join(source, dirname(tar_entries[0])), target]);
    return target;
  }
  mkdirSync(target, { recursive: true });
  writeFileSync(join(target, "group.json"), JSON.stringify({ schema: "microsandbox.snapshot-group/1", head }));
  for (const { snapshot_id: id, name: member, layers } of snapshots) {
    const files = layers.map((layer: Record<string, string>) => `layers/${layer.layer_id}.${layer.format}`);
    await must("mv", [join(source, "snapshots", id), target]);
    await must("cp", ["--parents", ...files, join(target, id)], { cwd: source });
    const naming = { schema: "microsandbox.snapshot-group-member/1", name: member };
    if (member) writeFileSync(join(target, id, "group-member.json"), JSON.stringify(naming));
  }
  return join(target, head);
}

export function editJson(path: string, edit: (value: ReturnType<typeof JSON.parse>) => unknown) {
  const value = JSON.parse(readFileSync(path, "utf8"));
  edit(value);
  writeFileSync(path, JSON.stringify(value));
}
