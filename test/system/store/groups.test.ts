// Groups and archives of 0.7, with real msb 0.7.2 as the judge.
import { cpSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { checkSnapshot, renameSnapshot, Snapshot } from "../../../src/sdk/index.js";
import { saved, tarredFolder } from "../../support/archives.js";
import { flipBit, makeDisk, makeSnapshot } from "../../support/disks.js";
import { leftovers } from "../../support/faults.js";
import { currentHome, fixture, tempDir, useHome } from "../../support/home.js";
import { layered } from "../../support/layered.js";
import { IMAGE, msb, msbBinary, packImage, stoppedSandbox } from "../../support/msb.js";
import { BIN, cli, run } from "../../support/process.js";
import { headLayerOf, restoredSandbox } from "../../support/sandboxes.js";

const newer = (...args: string[]) => msb(["snapshot", ...args], "0.7.2");
const listed = async () => JSON.parse(await newer("ls", "--format", "json"));
const digestsOf = (snapshots: Array<{ digest: string }>) => snapshots.map(({ digest }) => digest).toSorted();
const expectSameLists = async () => expect(digestsOf(await listed())).toEqual(digestsOf(await Snapshot.list()));
const archiveOf = async (...args: Parameters<typeof layered>) => saved((await layered(...args)).path, "in.tar");

async function newHome() {
  useHome();
  await newer("ls");
}

describe("an archive in a home of msb 0.7", () => {
  it.each(["0.6.6-integrity.tar.zst", "0.6.18-clean.tar.zst", "0.7.2-two-layers.msb", "0.7.2-parents.msb"])(
    "gets the digest that msb gives it, and goes back to msb: %s",
    async (name) => {
      await newer("load", fixture(name));
      const theirs = digestsOf(await listed());
      await newHome();
      const loaded = await Snapshot.load(fixture(name), undefined, { name: "mine" });
      expect(digestsOf(await listed())).toEqual(theirs);
      expect(await newer("verify", "mine")).toContain(loaded.digest);
      const withParents = theirs.length > 1;
      const [ours, again] = [await saved("mine", "out.msb", { withParents }), join(tempDir(), "again.msb")];
      await newer("save", "mine", again, ...(withParents ? ["--with-parents"] : []));

      useHome();
      await newer("load", ours, "--group", "g");
      expect(digestsOf(await listed())).toEqual(theirs);
      await newer("verify", "g:mine");
      expect((await checkSnapshot(again)).snapshot.digest).toBe(loaded.digest);
    },
  );

  it("keeps its volumes, whose damage shows", async () => {
    const archive = fixture("0.7.2-volumes.msb");
    expect((await checkSnapshot(archive)).status).toBe("verified");
    await newHome();
    const loaded = await Snapshot.load(archive);
    await newer("verify", "o1");
    const ours = await saved("o1", "out.msb");
    for (const layer of readdirSync(join(loaded.path, "layers"))) {
      flipBit(join(loaded.path, "layers", layer), 2000);
      await expect(checkSnapshot("o1")).rejects.toThrow(`${layer} is damaged`);
      flipBit(join(loaded.path, "layers", layer), 2000);
    }
    useHome();
    await newer("load", ours, "--group", "g");
    expect(await newer("verify", "g")).toContain(loaded.digest);
  });

  it("may hold only the last layers", async () => {
    await Snapshot.load(fixture("0.7.2-delta-base.msb"));
    const { digest } = await Snapshot.load(fixture("0.7.2-delta.msb"));
    const delta = await saved("s3", "delta.msb", { lastLayers: 1 });
    useHome();
    expect(await newer("load", delta, "--base", fixture("0.7.2-delta-base.msb"))).toContain(digest);
  });

  it("holds a shared layer once, and loads in both tools, though msb cannot load its own", async () => {
    await newHome();
    // msb wants them listed in the order of their ids.
    const parent = await layered("parent", { fields: { id: `snap_${"f".repeat(32)}` } });
    for (const made of [parent, await layered("child", { parent, shares: true })])
      await Snapshot.load(await tarredFolder(made.path));
    const [ours, theirs] = [await saved("child", "ours.msb", { withParents: true }), join(tempDir(), "theirs.msb")];
    await newer("save", "child", theirs, "--with-parents");
    useHome();
    expect((await run(msbBinary("0.7.2"), ["snapshot", "load", theirs])).stderr).toContain("duplicate entry");
    await newer("load", ours, "--group", "g");
    for (const name of ["g:parent", "g:child"]) await newer("verify", name);
    for (const archive of [ours, theirs]) {
      useHome();
      await Snapshot.load(archive);
      expect((await Snapshot.list()).map((each) => each.name)).toEqual(["child", "parent"]);
    }
  });
});

it("ancestors' names in a 0.6 archive are passed over by both versions", async () => {
  const parent = await makeSnapshot("parent");
  const child = await makeSnapshot("child", undefined, (builder) => builder.parent(parent));
  const archive = await saved(child, "all.tar.zst", { withParents: true });
  for (const version of ["0.6.18", "0.7.2"] as const) {
    useHome();
    await msb(["snapshot", "load", archive], version);
    expect(await Snapshot.list()).toHaveLength(2);
  }
});

it("load says so when the image is of another architecture", async () => {
  const folder = tempDir();
  makeDisk(undefined, join(folder, "file"));
  await msb(["load", "-i", await packImage(IMAGE, [folder], {}, "riscv64")]);
  const snapshot = await Snapshot.builder("s").fromDisk(makeDisk(), IMAGE).create();
  const archive = await saved(snapshot, "out.tar.zst", { withImage: true });
  useHome();
  expect((await Snapshot.load(archive)).notes.join()).toContain("is for riscv64");
});

it("msb follows a rename, a replacement and a removal", async () => {
  await newer("load", fixture("0.7.2-parents.msb"), "--group", "g");
  await Snapshot.load(await archiveOf("a"));
  const { digest } = await renameSnapshot("a", "b");
  await expectSameLists();
  expect(await newer("inspect", "b")).toContain(digest);
  const replacement = await Snapshot.load(await archiveOf("b"), undefined, { force: true });
  await Snapshot.remove("g:s2");
  await expectSameLists();
  expect(await newer("inspect", "b:b")).toContain(replacement.digest);
  expect(await newer("inspect", "g")).toContain((await Snapshot.get("g:s1")).digest);
});

it("msb restores by its new name what came from msb 0.6", async () => {
  await stoppedSandbox("box");
  const archive = await saved(await Snapshot.builder("old").fromSandbox("box").create(), "a.msb", { withImage: true });
  await newHome();
  await renameSnapshot(await Snapshot.load(archive), "new");
  const [base] = await restoredSandbox("restored", "new");
  expect(statSync(base).ino).toBe(statSync(headLayerOf((await Snapshot.get("new")).path)).ino);
});

it("both tools add to and remove from one group at once", async () => {
  await newHome();
  const archives = await Promise.all(Array.from({ length: 8 }, (_, index) => archiveOf(`m${index}`)));
  const both = (index: number, args: string[]) =>
    index % 2 ? cli(args) : run(msbBinary("0.7.2"), ["snapshot", ...args]);
  const expectAllDone = async (runs: Array<ReturnType<typeof cli>>) =>
    expect((await Promise.all(runs)).flatMap(({ status, stderr }) => (status === 0 ? [] : stderr))).toEqual([]);
  await expectAllDone(archives.slice(0, 6).map((archive, index) => both(index, ["load", archive, "--group", "g"])));
  await newer("head", "g:m0");
  await expectAllDone([
    ...[6, 7].map((index) => both(index, ["load", archives[index], "--group", "g"])),
    ...[1, 2, 3, 4].map((index) => both(index, ["remove", `g:m${index}`])),
  ]);
  expect((await Snapshot.list()).map((each) => each.name).toSorted()).toEqual(["g:m0", "g:m5", "g:m6", "g:m7"]);
  // A load of msb's can put back the row of a member that goes meanwhile, also when msb itself removes it.
  expect(digestsOf(await listed())).toEqual(expect.arrayContaining(digestsOf(await Snapshot.list())));
  await Snapshot.reindex();
  await expectSameLists();

  const rivals = await Promise.all([archiveOf("same"), archiveOf("same")]);
  const outcomes = await Promise.all(rivals.map((archive, index) => both(index, ["load", archive, "--group", "g"])));
  expect(outcomes.filter(({ status }) => status === 0)).toHaveLength(1);
  await newer("verify", "g:same");
});

describe("a kill at each rename leaves groups that msb accepts", () => {
  it.each<[string, (fresh: string) => string[], string[]]>([
    ["a new group", (fresh) => ["load", fresh, "--name", "new"], ["g", "own"]],
    ["a new member", (fresh) => ["load", fresh, "--group", "g", "--set-head"], ["g", "own"]],
    ["a replaced group", (fresh) => ["load", fresh, "--name", "own", "--force"], ["g", "own"]],
    ["a replaced head", (fresh) => ["load", fresh, "--name", "b", "--group", "g", "--force"], ["g", "own"]],
    ["a removed head", () => ["remove", "g:b"], ["g", "own"]],
    ["a renamed group", () => ["rename", "own", "new"], ["g"]],
  ])("%s", async (_, args, lasting) => {
    const template = useHome();
    await Snapshot.load(await archiveOf("own"));
    for (const name of ["a", "b"]) await Snapshot.load(await archiveOf(name), undefined, { group: "g", setHead: true });
    const [fresh, probe] = [await archiveOf("fresh"), await archiveOf("probe")];
    const calls = "rename,renameat,renameat2";
    const home = tempDir();
    // strace counts for each call and each thread. The swap is the one call on the main thread.
    for (let count = 1; ; count++) {
      rmSync(useHome(home), { recursive: true });
      cpSync(template, home, { recursive: true });
      const strace = [
        "-f",
        "-o",
        "/dev/null",
        "-e",
        `trace=${calls}`,
        "-e",
        `inject=${calls}:signal=KILL:when=${count}`,
      ];
      const { status } = await run("strace", [...strace, process.execPath, BIN, ...args(fresh)], {
        env: { UV_THREADPOOL_SIZE: "1", UV_USE_IO_URING: "0" },
      });
      const groups = readdirSync(join(currentHome(), "snapshots")).filter((name) => !name.startsWith("."));
      expect(groups).toEqual(expect.arrayContaining(lasting));
      expect(groups.length).toBeGreaterThanOrEqual(2);
      for (const group of groups) expect((await checkSnapshot(group)).status).toBe("verified");
      // To add a member, msb checks the head and every name.
      await newer("load", probe, "--group", "g");
      await Snapshot.reindex();
      expect(leftovers(home)).toEqual([]);
      if (status === 0) return expect(count).toBeGreaterThan(1);
      expect(count).toBeLessThan(20);
    }
  });
});
