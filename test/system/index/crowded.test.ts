import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, test } from "vitest";
import { readEvidence, writeEvidence } from "../../../src/index/evidence.js";
import { tableOf } from "../../../src/index/table.js";
import { currentSettings } from "../../../src/msb/home.js";
import { folderStamp, following, ownChange } from "../../../src/os/own-changes.js";
import { openDatabase } from "../../../src/os/sqlite.js";
import { Snapshot, SnapshotHasChildrenError } from "../../../src/sdk/index.js";
import { addCrowd } from "../../support/crowd.js";
import { makeDisk, makeSnapshot, PINNED_IMAGE, smallLayout } from "../../support/disks.js";
import { leftovers } from "../../support/faults.js";
import { currentHome, tempDir, useHome } from "../../support/home.js";
import { msb } from "../../support/msb.js";
import { BIN, cli, cliJson, run } from "../../support/process.js";

type Generation = "0.6" | "0.7";
const MSB = { "0.6": "0.6.18", "0.7": "0.7.2" } as const;
const store = (...names: string[]) => join(currentHome(), "snapshots", ...names);
const indexFile = () => join(currentHome(), "msbsnap/index-v1.db");

/** A parent and its child, made in a home of their own, with an archive of each. */
async function family(generation: Generation) {
  const home = currentHome();
  useHome();
  const parent = await makeSnapshot("parent", smallLayout(), (builder) => builder.msb(generation));
  const child = await makeSnapshot("child", smallLayout("c"), (builder) => builder.msb(generation).parent("parent"));
  const [parentArchive, childArchive] = [join(tempDir(), "parent.tar.zst"), join(tempDir(), "child.tar.zst")];
  await Snapshot.save("parent", parentArchive);
  await Snapshot.save("child", childArchive);
  const childFolder = store("child");
  useHome(home);
  return { parent, child, childFolder, parentArchive, childArchive };
}

/** A home that msb uses, with the parent in it, and a current index. */
async function crowdedHome(generation: Generation, count = 260, relatives?: Awaited<ReturnType<typeof family>>) {
  const made = relatives ?? (await family(generation));
  await msb(["ls"], MSB[generation]);
  addCrowd(currentHome(), made.parent.path, count);
  await cliJson(["load", made.parentArchive]);
  await cliJson(["list"]);
  return made;
}

async function trace(args: string[], flags: string[]) {
  const log = join(tempDir(), "trace");
  const outcome = await run("strace", ["-f", "-y", "-o", log, ...flags, process.execPath, BIN, ...args], {
    env: { UV_USE_IO_URING: "0" },
  });
  return { ...outcome, lines: readFileSync(log, "utf8").split("\n") };
}

/** The calls that a command makes on the home's files. */
async function callsOf(...args: string[]) {
  const { status, stderr, lines } = await trace(args, [
    "--seccomp-bpf",
    "-s0",
    "-e",
    "trace=%file,getdents64,pread64,fsync",
  ]);
  expect(status, stderr).toBe(0);
  return lines.filter((line) => line.includes(currentHome()));
}

const expectChildSeen = () => expect(Snapshot.remove("parent")).rejects.toThrow(SnapshotHasChildrenError);

describe.each(["0.6", "0.7"] as const)("in a crowded home of %s", (generation) => {
  test("one snapshot takes about as many calls beside 2,000 as beside 260", { timeout: 120_000 }, async () => {
    const relatives = await family(generation);
    const disk = makeDisk(smallLayout());
    const commands = [
      ["load", relatives.childArchive],
      ["inspect", relatives.child.digest],
      ["verify", "child"],
      ["remove", "child"],
      ["create", "new", "--from-disk", disk, "--image", PINNED_IMAGE, "--parent", "parent"],
      ["remove", "new"],
    ];
    const counts: number[][] = [];
    for (const count of [260, 2000]) {
      useHome();
      await crowdedHome(generation, count, relatives);
      counts.push([]);
      for (const command of commands) {
        const calls = await callsOf(...command);
        expect(calls.filter((call) => /getdents64\(\d+<[^>]*\/snapshots>|snapshots\/s\d/.test(call))).toEqual([]);
        counts.at(-1).push(calls.length);
      }
    }
    // SQLite reads a few more pages of a larger database. Opening msb's in place, and not a copy, takes 80 calls more.
    for (const [at, [name]] of commands.entries())
      expect(counts[1][at], name).toBeLessThan(Math.max(counts[0][at] * 1.5, counts[0][at] + 120));
  });

  test("a removal sees a child however it came", { timeout: 60_000 }, async () => {
    const { child, childFolder, childArchive } = await crowdedHome(generation);
    const arrivals: Record<string, () => Promise<unknown>> = {
      "by a load": () => Snapshot.load(childArchive),
      "by a load to another folder": () => Snapshot.load(childArchive, tempDir()),
      "by msb": () => msb(["snapshot", "load", childArchive], MSB[generation]),
      "by a copy": async () => cpSync(childFolder, store("child"), { recursive: true }),
      "by a copy that a list saw half done": async () => {
        mkdirSync(store("child"));
        await Snapshot.list();
        cpSync(childFolder, store("child"), { recursive: true });
      },
      "on a drive that was absent": async () => {
        const drive = join(tempDir(), "child");
        symlinkSync(drive, store("child"));
        await Snapshot.list();
        cpSync(child.path, drive, { recursive: true });
      },
      "by a load, and was moved": async () => {
        await Snapshot.load(childArchive);
        renameSync(store("child"), store("moved"));
      },
    };
    for (const [way, arrive] of Object.entries(arrivals)) {
      await arrive();
      await expect(Snapshot.remove("parent"), way).rejects.toThrow(SnapshotHasChildrenError);
      await Snapshot.remove(child.digest);
    }
    await Snapshot.remove("parent");
  });
});

describe("a child that joins a group, which leaves the store's own folder as it was, is seen", () => {
  test("after msb has added it", async () => {
    const { childArchive } = await crowdedHome("0.7");
    await msb(["snapshot", "load", childArchive, "--group", "s7"], "0.7.2");
    // As if msb had staged it inside the group.
    await tableOf(currentSettings().home).write(async (rows) =>
      writeEvidence(rows, { ...readEvidence(rows), stamp: folderStamp(store()) }),
    );
    await expectChildSeen();
  });

  test("after it was copied to its parent's side", async () => {
    const { child } = await crowdedHome("0.7");
    cpSync(child.path, store("parent", basename(child.path)), { recursive: true });
    await expectChildSeen();
  });

  test("after a load that could not write the index, in a home with no msb", async () => {
    const { parent, parentArchive, childArchive } = await family("0.7");
    addCrowd(currentHome(), parent.path, 260);
    await Snapshot.load(parentArchive);
    await Snapshot.list();
    const database = openDatabase(indexFile());
    database.exec("BEGIN IMMEDIATE");
    await cliJson(["load", childArchive, "--group", "s7"]);
    database.close();
    await expectChildSeen();
  });
});

test.each([
  "DELETE FROM entries WHERE key LIKE 'keys %'",
  "UPDATE entries SET body = '[]' WHERE key LIKE 'keys %'",
  "DROP TABLE entries",
])("a child is seen, and the index is mended, after %s", async (damage) => {
  const { childArchive } = await crowdedHome("0.6");
  await cliJson(["load", childArchive]);
  openDatabase(indexFile()).exec(damage).close();
  expect((await cli(["remove", "parent"])).stderr).toContain("is the parent of child");
  expect((await callsOf("remove", "child")).join()).not.toContain("snapshots/s7");
});

test("a descriptor that was edited in place is found by its new digest, and not by its old", async () => {
  await crowdedHome("0.6");
  const { digest } = await Snapshot.get("s7");
  const file = store("s7/snapshot.json");
  writeFileSync(file, readFileSync(file, "utf8").replace('"s7"', '"edited"'));
  expect((await cli(["inspect", digest])).stderr).toContain("There is no snapshot");
  expect((await cliJson(["inspect", (await Snapshot.get("s7")).digest])).name).toBe("s7");
});

test("another's change to a folder is not taken for ours, even in the same instant", async () => {
  const folder = tempDir();
  mkdirSync(join(folder, "old"));
  const add = (name: string, meanwhile = () => {}) =>
    ownChange(join(folder, name), () => (mkdirSync(join(folder, name)), meanwhile()));
  const stampAfter = async (work) => (await following(folder, folderStamp(folder), work)).stamp;
  expect(await stampAfter(() => add("a"))).toBe(folderStamp(folder));
  expect(await stampAfter(() => add("b", () => mkdirSync(join(folder, "during"))))).toBe(null);
  expect(await stampAfter(() => (rmSync(join(folder, "old"), { recursive: true }), add("c")))).toBe(null);
});

test.each(["0.6", "0.7"] as const)(
  "a prune in %s syncs once for the children, then once for their parents",
  async (generation) => {
    const { parent } = await family(generation);
    addCrowd(currentHome(), parent.path, 300, { parentOf: (index) => (index >= 150 ? index - 150 : undefined) });
    const steps = (await callsOf("prune", "--keep-last", "0", "--force")).flatMap((call) => {
      const moved = /rename.*snapshots\/s(\d+)"/.exec(call);
      if (moved) return Number(moved[1]) >= 150 ? "child" : "parent";
      if (/fsync\(\d+<[^>]*\/snapshots>/.test(call)) return "sync";
      return /unlink.*msbsnap-removed/.test(call) ? "delete" : [];
    });
    expect(steps.filter((step, at) => step === "sync" || step !== steps[at - 1])).toEqual([
      "child",
      "sync",
      "parent",
      "sync",
      "delete",
    ]);
    expect(await Snapshot.list()).toEqual([]);
    expect(leftovers(currentHome())).toEqual([]);
  },
);

test("what a dead process left in a crowded store is deleted by the next load", async () => {
  const { childArchive } = await crowdedHome("0.6");
  const dead = store(".msbsnap-work/.msbsnap-staging-dead");
  mkdirSync(dead);
  await Snapshot.load(childArchive);
  expect(existsSync(dead)).toBe(false);
});
