import * as fs from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import { diffSnapshots, listFiles, readFile } from "../../../src/sdk/index.js";
import { snapshotOf } from "../../support/ext4.js";
import { asGuest } from "../../support/guests.js";
import { tempDir } from "../../support/home.js";
import { copyOf, debugfs, makeDisk, mounted } from "../../support/mounted.js";
import { BIN, cli, cliJson, must, run } from "../../support/process.js";

const ESCAPES = "a\u001b[2Jb\nc";
const LONG_AGO = new Date("2001-02-03T04:05:06.789Z");
const BIG = Buffer.alloc(3_500_000, "0123456789abc");

function writeAll(root: string, files: Record<string, string | Buffer>) {
  for (const [path, content] of Object.entries(files)) {
    fs.mkdirSync(join(root, path, ".."), { recursive: true });
    fs.writeFileSync(join(root, path), content);
    fs.utimesSync(join(root, path), LONG_AGO, LONG_AGO);
  }
}

let image: string;

let [first, second] = ["", ""];

beforeAll(async () => {
  image = tempDir();
  writeAll(image, Object.fromEntries(["etc/motd", "etc/issue", "etc/hosts", "opt/dir/a", "srv/x"].map((p) => [p, p])));
  const disk = await makeDisk();
  await asGuest(image, disk, async (root) => {
    const same = ["kept", "touched", "chmod", "xattr", "edited", "removed", "tree/leaf", "swap/inner", "opt/dir/gone"];
    fs.rmSync(join(root, "opt/dir"), { recursive: true });
    fs.rmSync(join(root, "etc/motd"));
    writeAll(root, Object.fromEntries(same.map((path) => [path, "aaaa"])));
    writeAll(root, { "data/big": BIG, "data/sub/empty": "", [`odd/${ESCAPES}`]: `${ESCAPES}\r\n` });
    fs.writeFileSync(Buffer.from(`${root}/odd/caf\xe9`, "latin1"), "latin");
    fs.writeFileSync(`${root}/odd/caf\\xe9`, "literal");
    fs.linkSync(join(root, "data/big"), join(root, "data/sub/twin"));
    fs.mkdirSync(join(root, "links"));
    const links = { absolute: "/kept", up: "../../../../kept", dir: "../data/sub", loop: "loop", host: "/etc/passwd" };
    for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, join(root, "links", name));
    fs.symlinkSync(Buffer.from("/odd/caf\xe9", "latin1"), join(root, "links/latin"));
    await must("mkfifo", [join(root, "fifo")]);
    await must("mknod", [join(root, "device"), "c", "1", "3"]);
    await must("fallocate", ["-l", "8192", join(root, "reserved")]);
    writeAll(root, { sparse: "start" });
    fs.truncateSync(join(root, "sparse"), 2 ** 40);
  });
  // Space that is set aside keeps whatever it held before.
  await debugfs(disk, "zap_block -f /upper/reserved -p 65 0");
  first = await snapshotOf(disk);

  const later = await copyOf(disk);
  await asGuest(image, later, async (root) => {
    for (const path of ["removed", "tree", "swap", "etc/issue", "srv", "opt/dir/gone", "links/dir", "device"])
      fs.rmSync(join(root, path), { recursive: true });
    writeAll(root, { edited: "aaab", swap: "a file", "new/file": "new", "etc/motd": "back", "etc/hosts": "mine" });
    fs.utimesSync(join(root, "touched"), 5, 5);
    fs.chmodSync(join(root, "chmod"), 0o600);
    fs.symlinkSync("../data/SUB", join(root, "links/dir"));
    await must("mknod", [join(root, "device"), "c", "1", "5"]);
    await must("setfattr", ["-n", "user.note", "-v", "v".repeat(500), join(root, "xattr")]);
  });
  second = await snapshotOf(later);
});

const read = async (snapshot: string, path: string) => buffer(await readFile(snapshot, path));

describe("listFiles", () => {
  test("totals each directory, counting hard links once, however few levels it lists", async () => {
    const data = (await listFiles(first, "/", { depth: 1 })).find(({ path }) => path === "/data");
    expect(data).toMatchObject({ sizeBytes: BIG.length, allocatedBytes: (Math.ceil(BIG.length / 4096) + 2) * 4096 });
    expect((await listFiles(first, "data", { depth: 1 })).map(({ path }) => path)).toEqual(["/data/big", "/data/sub"]);
  });

  test("tells every kind of entry apart", async () => {
    const entries = Object.fromEntries((await listFiles(first)).map((entry) => [entry.path, entry]));
    expect(entries).toMatchObject({
      "/kept": { type: "file", sizeBytes: 4, uid: 0, target: null },
      "/sparse": { sizeBytes: 2 ** 40, allocatedBytes: 4096 },
      "/etc": { type: "directory", opaque: false },
      "/etc/motd": { type: "whiteout" },
      "/opt/dir": { type: "directory", opaque: true },
      "/links/absolute": { type: "symlink", target: "/kept" },
      "/device": { type: "character-device" },
      "/fifo": { type: "fifo" },
    });
    expect(Math.abs(+entries["/kept"].modifiedAt - +LONG_AGO)).toBeLessThanOrEqual(1);
  });

  test("follows a symlink at the end only before a slash", async () => {
    expect(await listFiles(first, "/links/dir")).toMatchObject([{ path: "/links/dir", type: "symlink" }]);
    expect(await listFiles(first, "/links/dir/")).toMatchObject([
      { path: "/data/sub/empty" },
      { path: "/data/sub/twin" },
    ]);
  });
});

describe("readFile", () => {
  test.each([
    ["/links/absolute", "aaaa"],
    ["/links/up", "aaaa"],
    ["/links/dir/../../kept", "aaaa"],
    ["/../kept", "aaaa"],
    ["/data/sub/empty", ""],
    ["/odd/caf\\xe9", "latin"],
    ["/links/latin", "latin"],
    ["/odd/caf\\x5cxe9", "literal"],
    ["/reserved", "\0".repeat(8192)],
  ])("reads %s", async (path, content) => {
    expect(String(await read(first, path))).toBe(content);
  });

  test("streams a file of several pieces", async () => {
    expect((await read(first, "/data/big")).equals(BIG)).toBe(true);
  });

  test.each([
    ["/links/host", "file_not_found", "/etc/passwd is not among the files that the guest wrote"],
    ["/../work", "file_not_found", "/work is not among the files that the guest wrote"],
    ["/opt/dir/a", "file_not_found", "/opt/dir hides"],
    ["/etc/motd/x", "file_not_found", "/etc/motd was deleted"],
    ["/kept/x", "file_not_found", "/kept is not a directory"],
    ["/links/loop", "invalid_argument", "too many symlinks"],
    ["/fifo", "invalid_argument", "is a fifo"],
  ])("refuses %s", async (path, code, text) => {
    await expect(readFile(first, path)).rejects.toMatchObject({ code, message: expect.stringContaining(text) });
  });

  test("does not pass off zeros for a file whose content stayed in the image", async () => {
    const disk = await makeDisk();
    await asGuest(image, disk, (root) => fs.chmodSync(join(root, "etc/hosts"), 0o600), ",metacopy=on");
    await expect(readFile(await snapshotOf(disk), "/etc/hosts")).rejects.toThrow("only the attributes");
  });

  test.each(["destroyed", "aborted"])("lets go of the disk when it is %s", async (how) => {
    const held = () =>
      fs
        .readdirSync("/proc/self/fd")
        .some((fd) => fs.existsSync(`/proc/self/fd/${fd}`) && fs.readlinkSync(`/proc/self/fd/${fd}`).startsWith(first));
    const stop = new AbortController();
    const stream = await readFile(first, "/sparse", { signal: stop.signal });
    const failures: unknown[] = [];
    stream.on("error", (error) => failures.push(error));
    await expect.poll(() => stream.readableLength).toBeGreaterThan(0);
    expect(held()).toBe(true);
    const reason = new Error("enough");
    if (how === "aborted") stop.abort(reason);
    else stream.destroy();
    await expect.poll(held).toBe(false);
    await expect.poll(() => failures).toEqual(how === "aborted" ? [reason] : []);
  });
});

describe("diffSnapshots", () => {
  const summary = async (a: string, b: string) =>
    (await diffSnapshots(a, b)).map(({ change, path, before, after }) => [
      change,
      path,
      before?.sizeBytes,
      after?.sizeBytes,
    ]);
  const none = undefined;
  const CHANGES = [
    ["changed", "/chmod", 4, 4],
    ["changed", "/device", 0, 0],
    ["changed", "/edited", 4, 4],
    ["added", "/etc/hosts", none, 4],
    ["deleted", "/etc/issue", none, none],
    ["added", "/etc/motd", none, 4],
    ["changed", "/links/dir", 11, 11],
    ["added", "/new", none, 0],
    ["added", "/new/file", none, 3],
    ["deleted", "/opt/dir/gone", 4, none],
    ["deleted", "/removed", 4, none],
    ["deleted", "/srv", none, none],
    ["changed", "/swap", 0, 6],
    ["deleted", "/swap/inner", 4, none],
    ["deleted", "/tree", 0, none],
    ["deleted", "/tree/leaf", 4, none],
    ["changed", "/xattr", 4, 4],
  ] as const;

  test("finds each kind of change, and nothing in a time alone", async () => {
    expect(await summary(first, second)).toEqual(CHANGES);
  });

  test("gives the opposite changes the other way round", async () => {
    const opposite = { added: "deleted", changed: "changed", deleted: "added" };
    expect(await summary(second, first)).toEqual(CHANGES.map(([change, path, a, b]) => [opposite[change], path, b, a]));
  });
});

describe("the commands", () => {
  test("rank by the space taken, not by length", async () => {
    const { stdout } = await cli(["files", first, "--largest", "2"]);
    expect(
      stdout
        .trimEnd()
        .split("\n")
        .map((line) => line.split(" ").at(-1)),
    ).toEqual(["PATH", "/data/", "/data/big"]);
  });

  test("keep names, and content on a terminal, from acting as commands", async () => {
    expect((await cli(["files", first, "/odd"])).stdout).toContain("/odd/a\\u001b[2Jb\\u000ac\n");
    expect((await cli(["cat", first, `/odd/${ESCAPES}`])).stdout).toBe(`${ESCAPES}\r\n`);
    const env = { NODE: process.execPath, BIN, REF: first, FILE: `/odd/${ESCAPES}` };
    const shown = await must("script", ["-qec", '"$NODE" "$BIN" cat "$REF" "$FILE"', "/dev/null"], { env });
    expect(shown).toContain("a\\u001b[2Jb\r\nc\r\n");
  });

  test("say once that the output is full", async () => {
    const { status, stderr } = await run("sh", [
      "-c",
      '"$0" "$1" cat "$2" /kept >/dev/full',
      process.execPath,
      BIN,
      first,
    ]);
    expect([status, stderr.match(/ENOSPC/g)]).toEqual([1, ["ENOSPC"]]);
  });

  test("stop quietly when the reader of the output does", async () => {
    const script = '"$0" "$1" cat "$2" /sparse 2>"$3" | head -c 5';
    const errors = join(tempDir(), "stderr");
    expect(await must("sh", ["-c", script, process.execPath, BIN, first, errors])).toBe("start");
    expect(fs.readFileSync(errors, "utf8")).toBe("");
  });
});

test("a listing that is printed in pieces is whole", async () => {
  const disk = await makeDisk();
  const paths = Array.from({ length: 5000 }, (_, index) => `/${index}`).toSorted();
  await mounted(disk, (upper) => paths.forEach((path) => fs.writeFileSync(upper + path, "")));
  const snapshot = await snapshotOf(disk);
  expect((await cliJson(["files", snapshot])).map(({ path }: { path: string }) => path)).toEqual(paths);
  expect((await cli(["files", snapshot])).stdout.match(/\/\d+$/gm)).toEqual(paths);
});
