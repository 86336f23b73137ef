// Filesystems and limits that refuse something: the work is done another way, or the file and the cause are named.
import {
  chmodSync,
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { checkSnapshot, pull, push, Snapshot } from "../../../src/sdk/index.js";
import { saved } from "../../support/archives.js";
import {
  allocated,
  diskOf,
  KiB,
  makeDisk,
  makeSnapshot,
  MiB,
  noise,
  PINNED_IMAGE,
  sha256File,
} from "../../support/disks.js";
import { leftovers } from "../../support/faults.js";
import { currentHome, ROOT, tempDir, useHome } from "../../support/home.js";
import { IMAGE, loadTinyImage } from "../../support/msb.js";
import { BIN, cli, must, run } from "../../support/process.js";
import { expectSame, folderRemote, makeChain, noisy } from "../../support/remotes.js";
import { compileShim } from "../../support/shims.js";
import { asUser, USER } from "../../support/users.js";

const creating = (disk: string) => ["create", "s", "--from-disk", disk, "--image", PINNED_IMAGE];
const limited = (limit: string, ...args: string[]) => run("prlimit", ["--core=0", limit, process.execPath, ...args]);

async function mount(point: string, ...args: string[]) {
  await must("mount", [...args, point]);
  onTestFinished(async () => void (await must("umount", [point])));
}

test.each([
  ["finds no hole after the last data", "whence == 4 && found >= file.st_size ? (errno = ENXIO, -1) : found"],
  ["is not supported", "whence >= 3 ? (errno = EINVAL, -1) : found"],
  ["never finds anything", "whence >= 3 ? (errno = ENXIO, -1) : found"],
  ["fails midway", "whence == 3 && at > 0 ? (errno = EIO, -1) : found"],
  ["stays where it is", "whence >= 3 ? at : found"],
])("a disk is stored whole when the search for holes %s", async (_, result) => {
  const LD_PRELOAD = await compileShim(`#include <errno.h>
    #include <sys/stat.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    off_t lseek(int fd, off_t at, int whence) {
      struct stat file; fstat(fd, &file);
      off_t found = syscall(SYS_lseek, fd, at, whence);
      return ${result};
    }`);
  const writes = [0, MiB, 2 * MiB - 8 * KiB].map((offset) => ({ offset, bytes: noise(8 * KiB, offset) }));
  const disk = makeDisk({ size: 2 * MiB, writes });
  expect(await cli(creating(disk), { env: { LD_PRELOAD } })).toMatchObject({ status: 0 });
  const stored = diskOf(await Snapshot.open("s"));
  expect(sha256File(stored)).toBe(sha256File(disk));
  expect(allocated(stored)).toBeLessThan(64 * KiB);
});

test("a snapshot is replaced without the C library's renameat2, which musl lacks", async () => {
  const LD_PRELOAD = await compileShim("#include <stdlib.h>\nint renameat2() { abort(); }");
  await makeSnapshot("s");
  const disk = makeDisk();
  expect(await cli([...creating(disk), "--force"], { env: { LD_PRELOAD } })).toMatchObject({ status: 0 });
  expect(sha256File(diskOf(await Snapshot.open("s")))).toBe(sha256File(disk));
});

test("the SDK's threads start within 2 GB of address space", async () => {
  const program = `const { Snapshot } = await import("${ROOT}/dist/index.js");
    await Snapshot.builder("s").fromDisk("${makeDisk()}", "${PINNED_IMAGE}").recordIntegrity().create();`;
  expect(await limited(`--as=${2000 * MiB}`, "--input-type=module", "-e", program)).toMatchObject({ status: 0 });
  expect((await checkSnapshot("s")).status).toBe("verified");
});

test("running out of descriptors is neither absence nor damage", async () => {
  await makeChain(40);
  const result = await limited("--nofile=48", BIN, "save", "link39", join(tempDir(), "a.tar.zst"), "--with-parents");
  expect([result.status, result.stderr]).toEqual([1, expect.stringMatching(/EMFILE.*ulimit -n/)]);
});

test("nor does it look like a native module that is missing", async () => {
  const archive = await saved(await makeSnapshot("s"));
  const errors: string[] = [];
  // Downwards, so that each open in turn is the one to fail, until Node itself cannot start.
  for (let limit = 32; ; limit--) {
    const { status, stderr } = await limited(`--nofile=${limit}`, BIN, "verify", archive);
    if (status !== 0 && !stderr.startsWith("error: ")) break;
    if (status !== 0) errors.push(stderr);
  }
  expect(errors).not.toEqual([]);
  expect(errors.filter((error) => !error.includes("EMFILE"))).toEqual([]);
});

test("a file that is too large for its filesystem is named, with the cause", async () => {
  await makeSnapshot("big", noisy(2 * MiB));
  const [archive, folder] = [await saved("big"), tempDir()];
  const expectRefused = async (where: string, ...args: string[]) => {
    const { status, stderr } = await limited(`--fsize=${MiB}`, BIN, ...args);
    expect([status, stderr]).toEqual([1, expect.stringContaining(where)]);
    expect(stderr).toContain("FAT32");
  };
  await expectRefused(folder, "save", "big", join(folder, "out.tar.zst"));
  await expectRefused(folder, "push", "big", folder);
  useHome();
  await expectRefused(join(currentHome(), "snapshots"), ...creating(makeDisk()));
  await expectRefused(join(currentHome(), "snapshots"), "load", archive);
  expect([...leftovers(currentHome()), ...leftovers(folder), ...(await Snapshot.list())]).toEqual([]);
});

test("an image is installed where its layers are on another filesystem", async () => {
  await loadTinyImage();
  const source = join(currentHome(), "cache/layers");
  const snapshot = await Snapshot.builder("s").fromDisk(makeDisk(), IMAGE).recordIntegrity().create();
  const archive = await saved(snapshot, "s.tar.zst", { withImage: true });
  const layers = join(useHome(), "cache/layers");
  mkdirSync(layers, { recursive: true });
  await mount(layers, "-t", "tmpfs", "none");
  await Snapshot.load(archive);
  const hashes = (folder: string) =>
    readdirSync(folder).flatMap((name) => (name.endsWith(".erofs") ? sha256File(join(folder, name)) : []));
  expect(hashes(layers)).toHaveLength(2);
  expect(hashes(layers)).toEqual(hashes(source));
  expect(leftovers(currentHome())).toEqual([]);
});

test("an archive is written to a file that is a mount point, and no lack of space harms the old one", async () => {
  const [drive, target] = [tempDir(), join(tempDir(), "out.tar.zst")];
  await mount(drive, "-t", "tmpfs", "-o", "size=1m", "none");
  const real = join(drive, "real");
  for (const file of [real, target]) writeFileSync(file, "");
  await mount(target, "--bind", real);
  for (const [name, bytes] of Object.entries({ first: 100 * KiB, longer: 300 * KiB, shorter: 8 * KiB })) {
    await Snapshot.save(await makeSnapshot(name, noisy(bytes)), target);
    expect(readFileSync(real).equals(readFileSync(await saved(name)))).toBe(true);
  }
  await expect(Snapshot.save(await makeSnapshot("huge", noisy(2 * MiB)), target)).rejects.toThrow("ENOSPC");
  expect((await checkSnapshot(real)).snapshot.name).toBe("shorter");
});

test("a write-protected snapshot is refused and left in place", async () => {
  chownSync(currentHome(), USER, USER);
  const { path } = await makeSnapshot("s");
  chmodSync(path, 0o500);
  expect(await asUser(["remove", "s"])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("write-protected"),
  });
  expect((await checkSnapshot("s")).status).toBe("verified");
  // A file's own mode protects nothing from deletion.
  chmodSync(path, 0o700);
  chmodSync(diskOf({ path }), 0o400);
  expect(await asUser(["remove", "s"])).toMatchObject({ status: 0 });
  expect(readdirSync(join(currentHome(), "snapshots"))).toEqual([]);
});

test("a snapshot with an immutable file is neither removed nor replaced", async () => {
  await mount(currentHome(), "-t", "tmpfs", "none");
  const disk = diskOf(await makeSnapshot("s"));
  const { ino } = statSync(disk);
  await must("chattr", ["+i", disk]);
  await expect(Snapshot.remove("s")).rejects.toThrow("is locked");
  await expect(makeSnapshot("s", undefined, (builder) => builder.force())).rejects.toThrow("is locked");
  expect([statSync(disk).ino, leftovers(currentHome())]).toEqual([ino, []]);
});

test("files that outlast their removal are reported, with where they are", async () => {
  await mount(currentHome(), "-t", "tmpfs", "none");
  const disk = diskOf(await makeSnapshot("s"));
  // Nothing tells beforehand that a file may only grow.
  await must("chattr", ["+a", disk]);
  const failure = await Snapshot.remove("s").catch((error) => error);
  expect(existsSync(join(/still in (\S+):/.exec(failure.message)?.[1] ?? "", "upper.ext4"))).toBe(true);
});

test("a pull fetches what a snapshot here should have, if its drive fails to read that", async () => {
  const [[base, tip], { url }] = [await makeChain(2), folderRemote()];
  for (const link of [base, tip]) await push(link, url);
  useHome();
  const [seed, trace] = [diskOf(await pull(url, base.name)), join(tempDir(), "trace")];
  const failing = ["-f", "-o", trace, "-P", seed, "-e", "inject=pread64:error=EIO"];
  await must("strace", [...failing, process.execPath, BIN, "pull", url, tip.name]);
  expect(readFileSync(trace, "utf8")).toContain("(INJECTED)");
  expectSame(await Snapshot.open(tip.name), tip);
});
