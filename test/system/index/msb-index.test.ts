import { execFileSync } from "node:child_process";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { columnTime } from "../../../src/msb/snapshot-index/rows.js";
import { openDatabase } from "../../../src/os/sqlite.js";
import { checkSnapshot, Snapshot } from "../../../src/sdk/index.js";
import { makeDisk, smallLayout } from "../../support/disks.js";
import { currentHome, fixture, ROOT, tempDir, useHome } from "../../support/home.js";
import { IMAGE, loadTinyImage, msb, msbBinary, type MsbVersion, packImage } from "../../support/msb.js";
import { BIN, cli, cliJson, must, run } from "../../support/process.js";
import { asUser, USER } from "../../support/users.js";
import { MICROSANDBOX_MODULES } from "../../support/vm.js";

const databaseFile = () => join(currentHome(), "db/msb.db");
const disk = () => makeDisk(smallLayout("index"));
const ours = (...args: string[]) => must(process.execPath, [BIN, ...args]);
const creating = (name: string, image = IMAGE) => ["create", name, "--from-disk", disk(), "--image", image, "--exact"];
const create = (name: string, ...flags: string[]) => cliJson([...creating(name), ...flags]);
const inCache = (folder: string) =>
  readdirSync(join(currentHome(), "cache", folder)).filter((n) => n.endsWith(".erofs"));
const indexProblems = async () =>
  JSON.parse((await cli(["doctor", "--json"])).stdout).problems.filter(({ kind }) => kind === "index");

function sql(text: string) {
  const database = openDatabase(databaseFile());
  try {
    return database.prepare<[], Record<string, unknown>>(text).all();
  } finally {
    database.close();
  }
}

const rows = () => sql("SELECT * FROM snapshot_index ORDER BY artifact_path").map(({ indexed_at: _at, ...row }) => row);
const names = () => rows().map(({ name }) => name);

/** Has real msb build the table again from nothing, and compares. */
async function expectRowsOfMsb(version: MsbVersion, count: number) {
  const written = rows();
  sql("DELETE FROM snapshot_index");
  await msb(["snapshot", "reindex"], version);
  expect(written).toEqual(rows());
  expect(written).toHaveLength(count);
}

async function expectWholeImage() {
  const { missing, checked } = await checkSnapshot("base");
  expect(missing).toEqual([]);
  expect(checked).toContainEqual(expect.stringContaining("base image"));
}

async function archiveWithImage(version: MsbVersion) {
  await loadTinyImage("tiny", version);
  const archive = join(tempDir(), "base.tar");
  await (
    await Snapshot.builder("base").fromDisk(disk(), IMAGE).recordIntegrity().create()
  ).saveTo(archive, { withImage: true });
  return archive;
}

describe.each<MsbVersion>(["0.6.18", "0.7.2"])("beside msb %s", (version) => {
  const pruneImages = () => msb(["image", "prune", "--yes"], version);

  it("has the rows that msb writes after each kind of change, through a link to the home", async () => {
    const link = join(tempDir(), "link");
    symlinkSync(currentHome(), link);
    useHome(link);
    await loadTinyImage("tiny", version);
    await create("base", "--integrity");
    await create("one", "--parent", "base");
    await Snapshot.builder("two").fromDisk(disk(), IMAGE).parent("base").create();
    expect(
      rows()
        .map((row) => row.child_count)
        .toSorted(),
    ).toEqual([0, 0, 2]);
    await expectRowsOfMsb(version, 3);

    await ours("load", fixture("0.7.2-parents.msb"));
    await create("old", "--msb", "0.6", "--integrity");
    await create("older", "--msb", "0.6", "--parent", "old");
    await expectRowsOfMsb(version, 7);

    await ours("rename", "one", "first");
    await ours("rename", "old", "renamed");
    await create("two", "--force");
    await expectRowsOfMsb(version, 7);

    const remote = join(tempDir(), "remote");
    await ours("push", "two", remote);
    await Snapshot.remove("two");
    await ours("remove", "first", "older");
    await expectRowsOfMsb(version, 4);
    await ours("pull", remote, "two");
    await expectRowsOfMsb(version, 5);

    await ours("prune", "--keep-last", "1");
    await expectRowsOfMsb(version, (await cliJson(["list"])).length);
    expect(await indexProblems()).toEqual([]);
  });

  it("holds an image against msb's prune for as long as a snapshot needs it", async () => {
    await loadTinyImage("tiny", version);
    const { path } = await create("base", "--dest-dir", tempDir());
    expect(await msb(["snapshot", "ls"], version)).toContain("base");
    await pruneImages();
    expect(inCache("layers")).toHaveLength(2);

    await ours("remove", path);
    expect(await msb(["snapshot", "ls"], version)).not.toContain("base");
    await pruneImages();
    expect(inCache("layers")).toEqual([]);
  });

  it("keeps an image that came before msb first ran, and lets go of it afterwards", async () => {
    const archive = await archiveWithImage(version);
    useHome();
    expect((await cli(["load", archive])).stderr).toContain("msb has not run in this home yet");
    expect(existsSync(join(currentHome(), "db"))).toBe(false);
    await pruneImages();
    await expectWholeImage();
    expect(await indexProblems()).toMatchObject([{ fix: "Run `msbsnap reindex`." }]);

    // Now msb has a record of the image, and still no row.
    await loadTinyImage("tiny", version);
    await pruneImages();
    expect(inCache("layers")).toEqual([]);
    expect((await cli(["doctor"])).stdout).toContain("to put it back");
    await ours("reindex");
    await pruneImages();
    await expectWholeImage();
    expect(names()).toEqual(["base"]);

    await loadTinyImage("tiny", version);
    await ours("remove", "base");
    await pruneImages();
    expect(execFileSync("find", [currentHome(), "-name", "*.erofs"], { encoding: "utf8" })).toBe("");
  });

  it("keeps a loaded image's layer that msb prunes with another image", async () => {
    const archive = await archiveWithImage(version);
    useHome();
    await msb(["ls"], version);
    await ours("load", archive);
    const folder = tempDir();
    mkdirSync(join(folder, "etc"));
    writeFileSync(join(folder, "etc/file"), "tiny");
    await msb(["load", "-i", await packImage("localhost/other:test", [folder])], version);
    await pruneImages();
    expect(inCache("layers")).toHaveLength(1);
    await ours("save", "base", join(tempDir(), "again.tar"), "--with-image");
    await expectWholeImage();
  });

  it("keeps a snapshot's image when its tag moves", async () => {
    await loadTinyImage("first", version);
    await create("base");
    await loadTinyImage("second", version);
    await pruneImages();
    const archive = join(tempDir(), "base.tar");
    await ours("save", "base", archive, "--with-image");
    await expectWholeImage();
    useHome();
    await msb(["snapshot", "load", archive], version);
    expect(inCache("layers")).toHaveLength(2);
  });

  it("stays right while msb loads, lists and prunes at the same time", async () => {
    await loadTinyImage("tiny", version);
    await create("keep");
    const archive = fixture(version === "0.7.2" ? "0.7.2-plain.msb" : "0.6.18-clean.tar.zst");
    let working = true;
    const theirs = (async () => {
      await msb(["snapshot", "load", archive], version);
      while (working) await msb(["snapshot", "ls"], version).then(pruneImages);
    })();
    const churn = async (name: string) => {
      const notes = [(await create(`${name}-gone`)).notes, (await create(name, "--parent", "keep")).notes];
      await ours("remove", `${name}-gone`);
      return notes.flatMap((each) => each ?? []);
    };
    const notes = await Promise.all(["a", "b", "c"].map(churn)).finally(() => (working = false));
    await theirs;
    expect(notes.flat()).toEqual([]);
    expect(inCache("layers")).toHaveLength(2);
    await expectRowsOfMsb(version, 5);
  });

  it("holds the image through a kill before or after the rename, and heals with the next change", async () => {
    await loadTinyImage("tiny", version);
    await cliJson([...creating("base", `absent@sha256:${"0".repeat(64)}`), "--msb", "0.6"]);
    const killedAt = async (calls: string, path: string, args: string[]) => {
      const flags = ["-f", "-o", "/dev/null", "-P", path, "-e", `inject=${calls}:signal=KILL`];
      expect((await run("strace", [...flags, process.execPath, BIN, ...args])).status).not.toBe(0);
    };
    const [store, replacing] = [join(currentHome(), "snapshots"), [...creating("base"), "--force", "--msb", "0.6"]];

    await killedAt("renameat2", join(store, "base"), replacing);
    expect(rows()).toHaveLength(2);
    await killedAt("fsync", store, replacing);
    expect((await Snapshot.open("base")).imageRef).toBe(IMAGE);
    await pruneImages();
    expect(inCache("layers")).toHaveLength(2);
    await create("next", "--msb", "0.6");
    await expectRowsOfMsb(version, 2);

    await killedAt("fsync", store, ["remove", "base"]);
    expect(await indexProblems()).toMatchObject([{ problem: expect.stringContaining("which is gone") }]);
    await ours("rename", "next", "last");
    await expectRowsOfMsb(version, 1);
  });

  it("writes nothing to a table of another shape, and says what to run", async () => {
    const change =
      version === "0.7.2"
        ? "ALTER TABLE snapshot_index ADD COLUMN owner TEXT"
        : "CREATE TRIGGER more AFTER INSERT ON snapshot_index BEGIN DELETE FROM sandbox; END";
    await loadTinyImage("tiny", version);
    sql(change);
    const before = readFileSync(databaseFile());
    expect((await cli(creating("base"))).stderr).toContain("run `msb snapshot reindex`");
    expect(readFileSync(databaseFile()).equals(before)).toBe(true);
    expect(rows()).toEqual([]);
    expect(await indexProblems()).toMatchObject([{ subject: databaseFile() }]);
  });
});

it("says so when an image cannot be kept under its digest", async () => {
  await loadTinyImage();
  const folder = join(currentHome(), "cache/manifests");
  const file = join(currentHome(), "disk");
  copyFileSync(disk(), file);
  await must("chown", ["-R", `${USER}:${USER}`, currentHome()]);
  await must("chmod", ["555", folder]);
  const made = await asUser(["create", "base", "--from-disk", file, "--image", IMAGE, "--exact"]);
  expect(made).toMatchObject({ status: 0, stderr: expect.stringContaining("may be lost if its tag moves") });
  expect(names()).toEqual(["base"]);
});

describe("the table of msb 0.6", () => {
  it("passes a digest's one row on to a copy, and keeps a row for each of two namesakes", async () => {
    await ours("load", await archiveWithImage("0.6.18"), "--name", "copy");
    expect(names()).toEqual(["base"]);
    await ours("remove", "base");
    expect(names()).toEqual(["copy"]);

    const { path } = await create("copy", "--dest-dir", tempDir());
    expect(names().toSorted()).toEqual([path, "copy"]);
    await ours("remove", path);
    expect(names()).toEqual(["copy"]);
  });

  it("loses the rows of what is gone to reindex, but not those on a drive that may be unplugged", async () => {
    await loadTinyImage();
    const [inside, outside] = [await create("inside"), await create("outside", "--dest-dir", tempDir())];
    for (const { path } of [inside, outside]) rmSync(path, { recursive: true });
    await ours("reindex");
    expect(names()).toEqual(["outside"]);
  });
});

describe("msb's database", () => {
  it("is waited for while it is busy, and caught up with later if that takes too long", async () => {
    await loadTinyImage();
    const holder = openDatabase(databaseFile()).exec("BEGIN IMMEDIATE");
    const late = await cli(creating("late"));
    expect(late).toMatchObject({ status: 0, stderr: expect.stringContaining("msb kept its database busy") });
    const waiting = cli(creating("waited"));
    await sleep(600);
    holder.close();
    expect(await waiting).toMatchObject({ status: 0, stderr: expect.not.stringContaining("index") });
    expect(names()).toEqual(["late", "waited"]);
  });

  it("keeps the locks that the microsandbox package holds in the same program", async () => {
    await loadTinyImage();
    const program = `
      const locks = () => require("fs").readFileSync("/proc/locks", "utf8").split("\\n")
        .filter((line) => line.includes("POSIX") && line.includes(" " + process.pid + " ")).map((line) => line.replace(/^\\d+/, "")).sort();
      (async () => {
        const theirs = await import("${MICROSANDBOX_MODULES}/microsandbox/dist/index.js");
        await theirs.Snapshot.list();
        const before = locks();
        const { Snapshot } = await import("${ROOT}/dist/index.js");
        await Snapshot.builder("base").fromDisk("${disk()}", "${IMAGE}").create();
        console.log(JSON.stringify({ before, after: locks(), listed: (await theirs.Snapshot.list()).map((s) => s.name) }));
      })();`;
    const { before, after, listed } = JSON.parse(await must(process.execPath, ["-e", program]));
    expect(before).not.toEqual([]);
    expect(after).toEqual(before);
    expect(listed).toEqual(["base"]);
  });

  it("is written by the CLI without another process", async () => {
    await loadTinyImage();
    const log = join(tempDir(), "trace");
    await must("strace", ["-f", "-o", log, "-e", "trace=execve", process.execPath, BIN, ...creating("base")]);
    expect(readFileSync(log, "utf8").match(/execve\(/g)).toHaveLength(1);
    expect(names()).toEqual(["base"]);
  });

  it("stays its owner's when root changes the home", async () => {
    const archive = await archiveWithImage("0.6.18");
    useHome();
    await msb(["ls"]);
    await must("chown", ["-R", `${USER}:${USER}`, currentHome()]);
    await ours("load", archive);
    expect(await must("find", [currentHome(), "!", "-uid", String(USER)])).toBe("");
    expect(await asUser(["remove", "base"])).toMatchObject({ status: 0 });
    expect(names()).toEqual([]);
  });

  it.each<MsbVersion>(["0.6.18", "0.7.2"])(
    "of %s is read only in small part, however many rows it has",
    async (version) => {
      await loadTinyImage("tiny", version);
      await create("first");
      const columns = Object.keys(sql("SELECT * FROM snapshot_index")[0]);
      const values = columns.map((name) => (/digest$|name|path|_id/.test(name) ? `${name} || n` : name));
      sql(`WITH RECURSIVE count(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM count LIMIT 10000)
      INSERT INTO snapshot_index SELECT ${values} FROM snapshot_index, count`);
      const log = join(tempDir(), "trace");
      const flags = ["-f", "-o", log, "-e", "trace=read,pread64", "-P", databaseFile()];
      await must("strace", [...flags, process.execPath, BIN, ...creating("second")]);
      const read = [...readFileSync(log, "utf8").matchAll(/= (\d+)$/gm)].reduce((sum, [, n]) => sum + Number(n), 0);
      expect(read).toBeGreaterThan(0);
      expect(read).toBeLessThan(statSync(databaseFile()).size / 10);
      expect((await run(msbBinary(version), ["snapshot", "inspect", "second"])).status).toBe(0);
    },
  );
});

it.each([
  ["2027-01-02T03:04:05Z", "2027-01-02 03:04:05"],
  ["2027-01-02T03:04:05.1Z", "2027-01-02 03:04:05.100"],
  ["2027-01-02T03:04:05.00001Z", "2027-01-02 03:04:05.000010"],
  ["2027-01-02T03:04:05.1234567Z", "2027-01-02 03:04:05.123456700"],
])("writes the time %s as msb does", (time, column) => expect(columnTime(time)).toBe(column));
