import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { text } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import { diffSnapshots, listFiles, readFile, Snapshot } from "../../../src/sdk/index.js";
import { diskOf, flipBit, PINNED_IMAGE, readAt } from "../../support/disks.js";
import { BLOCK, guestDisk, snapshotOf } from "../../support/ext4.js";
import { fixture } from "../../support/home.js";
import { cli, cliJson } from "../../support/process.js";

const SECRET_BLOCK = 33797;
const holdsSecret = (disk: string) => readAt(disk, SECRET_BLOCK * BLOCK, BLOCK).includes("DELETED-SECRET-MARKER");

let [source, clean, crashed] = ["", "", ""];
beforeAll(async () => {
  source = guestDisk("clean");
  clean = await snapshotOf(source);
  crashed = await snapshotOf(guestDisk("crashed"));
});

describe("create", () => {
  test("leaves deleted data behind, unless the copy is to be exact, and never changes the source", async () => {
    const before = statSync(source, { bigint: true }).mtimeNs;
    expect(holdsSecret(diskOf({ path: clean }))).toBe(false);
    expect(holdsSecret(diskOf({ path: await snapshotOf(source, "--exact") }))).toBe(true);

    const builder = (name: string) => Snapshot.builder(name).fromDisk(source, PINNED_IMAGE).recordIntegrity();
    const [trimmed, exact] = [await builder("trimmed").create(), await builder("exact").exact().create()];
    expect([trimmed, exact].map((snapshot) => holdsSecret(diskOf(snapshot)))).toEqual([false, true]);
    expect(await diffSnapshots(exact, trimmed)).toEqual([]);
    expect((await trimmed.verify()).upper.kind).toBe("verified");

    expect(holdsSecret(source)).toBe(true);
    expect(statSync(source, { bigint: true }).mtimeNs).toBe(before);
  });

  test("leaves no name of a deleted file after a clean stop, and no data of one after a crash", () => {
    const holds = (disk: string, word: string) =>
      execFileSync("tar", ["-cSP", disk], { maxBuffer: 2 ** 28 }).includes(word);
    expect([source, diskOf({ path: clean })].map((disk) => holds(disk, "secret.txt"))).toEqual([true, false]);
    const disks = [guestDisk("crashed"), diskOf({ path: crashed })];
    expect(disks.map((disk) => holds(disk, "CRASH-DELETED-MARKER"))).toEqual([true, false]);
  });

  test("copies a disk that it does not understand exactly, and says why", async () => {
    const disk = guestDisk("clean");
    flipBit(disk, 33026 * BLOCK + 500);
    const { status, stdout, stderr } = await cli(["create", "odd", "--from-disk", disk, "--image", PINNED_IMAGE]);
    expect(status).toBe(0);
    expect(stderr).toContain("block group 1 has a bitmap that fails its checksum");
    expect(holdsSecret(diskOf({ path: stdout.trimEnd().split("\n").at(-1) as string }))).toBe(true);
  });
});

describe("the SDK", () => {
  test("reads a loaded archive by name or by object", async () => {
    const handle = await Snapshot.load(fixture("0.6.18-clean.tar.zst"));
    expect(await text(await readFile(handle, "/data/link"))).toBe("hello\n");
    expect(await listFiles(handle.digest, "/opt")).toMatchObject([
      { path: "/opt/dir", type: "directory", opaque: true },
      { path: "/opt/dir/c", type: "file" },
    ]);
  });

  test("refuses bad arguments, and stops when aborted", async () => {
    await expect(listFiles(clean, "/", { depth: 0 })).rejects.toMatchObject({ code: "invalid_argument" });
    await expect(readFile(clean, "")).rejects.toMatchObject({ code: "invalid_argument" });
    await expect(readFile("nothing", "/x")).rejects.toMatchObject({ code: "snapshot_not_found" });
    const signal = AbortSignal.abort(new Error("stop"));
    await expect(listFiles(clean, "/", { signal })).rejects.toThrow("stop");
    await expect(readFile(clean, "/root/hello.txt", { signal })).rejects.toThrow("stop");
    await expect(diffSnapshots(clean, crashed, { signal })).rejects.toThrow("stop");
  });
});

describe("the commands", () => {
  test("list by guest path", async () => {
    const { stdout } = await cli(["files", clean]);
    expect(stdout).toMatch(/^-0644 +0:0 +6 B +4 KiB +2027-01-01 04:24 +\/root\/hello.txt$/m);
    expect(stdout).toContain("/data/link -> /root/hello.txt\n");
    expect(stdout).toContain("/etc/motd (deleted from the image)\n");
    expect(stdout).toContain("/opt/dir/ (opaque: hides the image's files)\n");
    expect(stdout).not.toContain("secret.txt");
    expect(await cliJson(["files", clean, "/data", "--depth", "1"])).toMatchObject([
      { path: "/data/link", type: "symlink", target: "/root/hello.txt" },
      { path: "/data/sub", type: "directory", size_bytes: 7, allocated_bytes: 8192 },
    ]);
  });

  test("print a file, also one that only the journal knows", async () => {
    expect((await cli(["cat", crashed, "/data/journal-only.txt"])).stdout).toBe("fsynced\n");
    const content = Buffer.from("nested\n").toString("base64");
    expect(await cliJson(["cat", clean, "/data/sub/n.txt"])).toMatchObject({ encoding: "base64", content });
  });

  test("compare two snapshots", async () => {
    const { stdout } = await cli(["diff", clean, crashed]);
    expect(stdout).toMatch(/^deleted +6 B +- +\/root\/hello.txt$/m);
    expect(stdout).toMatch(/^added +- +7 B +\/root\/synced.txt$/m);
    expect(await cliJson(["diff", clean, clean])).toEqual([]);
  });

  test.each([
    [["cat", "/etc/passwd"], 3, "/etc/passwd is not among the files that the guest wrote"],
    [["files", "/bin"], 3, "/bin is not among the files that the guest wrote"],
    [["cat", "/etc/motd"], 3, "/etc/motd was deleted"],
    [["cat", "/data"], 2, "/data is a directory"],
    [["files", "--depth", "0"], 2, "whole number"],
  ])("%j fails with status %i", async ([command, ...rest], status, message) => {
    const stderr = expect.stringContaining(message);
    expect(await cli([command, clean, ...rest])).toMatchObject({ status, stdout: "", stderr });
  });

  test("report a corrupt filesystem as damage", async () => {
    const snapshot = await snapshotOf(source);
    flipBit(diskOf({ path: snapshot }), 17158 * BLOCK + 40);
    const stderr = expect.stringContaining("inode 11 has a block that fails its checksum");
    expect(await cli(["files", snapshot])).toMatchObject({ status: 4, stderr });
  });
});
