import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Snapshot } from "../../../../src/sdk/index.js";
import { diskOf, makeDisk, PINNED_IMAGE, readAt, sha256File, writeAt } from "../../../support/disks.js";
import { currentHome, tempDir } from "../../../support/home.js";
import { makeDisk as makeExt4 } from "../../../support/mounted.js";
import { stoppedSandbox } from "../../../support/msb.js";
import { must } from "../../../support/process.js";

const capture = (file: string) => Snapshot.builder("it").fromDisk(file, PINNED_IMAGE).exact().create();

/** Runs a shell command that makes `$out` from the raw disk `$raw`. */
async function made(command: string, raw = makeDisk()) {
  const out = join(tempDir(), "out");
  await must("sh", ["-ec", command], { env: { raw, out } });
  return out;
}

test.each(["compat=1.1", "compat=0.10", "cluster_size=512", "cluster_size=2M", "preallocation=metadata"])(
  "a qcow2 image with %s gives the disk in it",
  async (options) => {
    const raw = makeDisk();
    const snapshot = await capture(await made(`qemu-img convert -O qcow2 -o ${options} $raw $out`, raw));
    expect(sha256File(diskOf(snapshot))).toBe(sha256File(raw));
  },
);

test.each([
  ["qemu-img create -f qcow2 -F raw -b $raw $out", "unsupported", "backing file"],
  ["qemu-img create -f qcow2 -o data_file=$out.data $out 1M", "unsupported", "external data file"],
  ["qemu-img create -f qcow2 -o extended_l2=on $out 1M", "unsupported", "subclusters"],
  ["seq 99999 >$raw; qemu-img convert -c -O qcow2 $raw $out", "unsupported", "compressed clusters"],
  ["qemu-img convert -O qcow2 $raw $out; truncate -s 100K $out", "snapshot_integrity", "cut short"],
  ["qemu-img convert -O qcow $raw $out", "unsupported", "version 1"],
  ["qemu-img convert -O vmdk $raw $out", "unsupported", "VMDK image"],
  ["qemu-img convert -O vmdk -o subformat=monolithicFlat $raw $out", "unsupported", "VMDK descriptor"],
  ["qemu-img convert -O vhdx $raw $out", "unsupported", "VHDX"],
  ["qemu-img convert -O vpc $raw $out", "unsupported", "VHD image"],
  ["qemu-img convert -O vdi $raw $out", "unsupported", "VDI"],
  ["qemu-img convert -O qed $raw $out", "unsupported", "QED"],
  ["qemu-img convert -O parallels $raw $out", "unsupported", "Parallels"],
  ["tar -cPf $out $raw", "invalid_argument", "tar archive"],
  ["gzip <$raw >$out", "invalid_argument", "gzip"],
  ["zstd <$raw >$out", "invalid_argument", "zstd"],
  [": >$out", "invalid_argument", "is empty"],
])("what `%s` makes is refused", async (command, code, words) => {
  await expect(capture(await made(command))).rejects.toMatchObject({ code, message: expect.stringContaining(words) });
  expect(await Snapshot.list()).toEqual([]);
});

test("ext4 is raw, whatever a guest put in its boot sector", async () => {
  const disk = await makeExt4([], 16);
  writeAt(disk, 0, readAt(await made("qemu-img create -f qcow2 $out 1M"), 0, 1024));
  expect(sha256File(diskOf(await capture(disk)))).toBe(sha256File(disk));
});

test("a sandbox's raw disk is raw, whatever it holds", async () => {
  await stoppedSandbox("box", {});
  const disk = join(currentHome(), "sandboxes/box/upper.ext4");
  writeFileSync(disk, readFileSync(await made("qemu-img convert -O qcow2 $raw $out")));
  expect(sha256File(diskOf(await Snapshot.builder("it").fromSandbox("box").create()))).toBe(sha256File(disk));
});
