import {
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { tryFlock } from "../../../src/os/system.js";
import {
  checkSnapshot,
  loadArchives,
  pinSnapshot,
  pruneSnapshots,
  renameSnapshot,
  saveArchive,
  Snapshot,
  snapshotHead,
} from "../../../src/sdk/index.js";
import { EXPECTED, saved, tarredFolder } from "../../support/archives.js";
import { flipBit, makeSnapshot, noise, stateOf } from "../../support/disks.js";
import { currentHome, fixture, tempDir, useHome } from "../../support/home.js";
import { type Layered, layered } from "../../support/layered.js";
import { cli, cliJson } from "../../support/process.js";

const store = (...parts: string[]) => join(currentHome(), "snapshots", ...parts);
const names = async () => (await Snapshot.list()).map((each) => each.name).toSorted();
const put = async ({ path }: Layered, options = {}) => Snapshot.load(await tarredFolder(path), undefined, options);
const add = async (name: string, options = {}, parent?: Layered) => {
  const made = await layered(name, { parent });
  await put(made, options);
  return made;
};
const headOf = async (group: string) => (await snapshotHead(group)).snapshot.name;
const layerOf = ({ path }: { path: string }) => join(path, "layers", readdirSync(join(path, "layers"))[0]);

describe("a 0.7 snapshot", () => {
  it("in the store is not remembered as one elsewhere, which would be missed once msb had removed it", async () => {
    await add("first");
    await add("second");
    await renameSnapshot("second", "renamed");
    await add("stays");
    for (const group of ["first", "renamed"]) rmSync(store(group), { recursive: true });
    const outcomes = JSON.parse((await cli(["verify", "--all", "--strict", "--json"])).stdout);
    expect(outcomes.map(({ target }) => target)).toEqual(["stays"]);
  });

  it("is saved and loaded unchanged, with all that 0.6 cannot hold", async () => {
    const extensions = { "example.future": { n: [1, "x"] }, "microsandbox.restore-defaults": { user: "1000" } };
    const fields = { rootLayout: "flat", labels: [["a", "b"]] as const, extensions, requires: Object.keys(extensions) };
    for (const made of [
      await layered("s", { fields }),
      await layered("v", { volume: [noise(9000), Buffer.alloc(0)] }),
    ]) {
      useHome();
      const archive = await saved(await put(made));
      expect((await checkSnapshot(archive)).status).toBe("verified");
      useHome();
      const loaded = await Snapshot.load(archive);
      expect(loaded).toMatchObject({ digest: made.descriptor.digest, labels: made.descriptor.labels, head: true });
      for (const file of readdirSync(made.path, { recursive: true }).map(String)) {
        if (statSync(join(made.path, file)).isFile())
          expect(readFileSync(join(loaded.path, file)).equals(readFileSync(join(made.path, file))), file).toBe(true);
      }
      await Snapshot.remove(loaded);
      expect(readdirSync(store())).toEqual([".groups.lock"]);
    }
  });

  it("has its volumes checked by verify, save and load", async () => {
    const made = await layered("v", { volume: [noise(100)] });
    flipBit(join(made.path, made.descriptor.volumeFiles[1].file));
    for (const work of [() => checkSnapshot(made.path), () => saved(made.path), () => put(made)])
      await expect(work()).rejects.toThrow(/is damaged/);
  });

  it("cannot name a volume's file outside its folder", async () => {
    const made = await layered("v", { volume: [] });
    writeFileSync(
      join(made.path, "snapshot.json"),
      made.descriptor.text.replace('"mount_id":"data"', '"mount_id":".."'),
    );
    await expect(put(made)).rejects.toMatchObject({ code: "unsupported" });
  });

  it("goes on sharing a layer with its parent, which is stored and counted once", async () => {
    const parent = await layered("parent");
    const [first, second] = [await put(parent), await put(await layered("child", { parent, shares: true }))];
    const archive = await saved(second, "all.tar", { withParents: true });
    expect(statSync(archive).size).toBeLessThan(2 * statSync(layerOf(first)).blocks * 512);
    useHome();
    const child = await Snapshot.load(archive);
    const { ino, blocks } = statSync(layerOf(child));
    expect(statSync(layerOf(await Snapshot.get("parent"))).ino).toBe(ino);

    const records = (await Snapshot.list()).map((each) => each.toJSON());
    expect(records.map((each) => each.sharedBytes)).toEqual([blocks * 512, blocks * 512]);
    expect(records.map((each) => each.allocatedBytes - each.countedBytes)).toEqual([blocks * 512, 0]);
    const freed = (await pruneSnapshots({ keepLast: 0, dryRun: true })).map((each) => each.freedBytes);
    expect(freed[0] + freed[1]).toBe(records[0].countedBytes + records[1].countedBytes);
  });

  it("is mended by loading it again", async () => {
    const made = await layered("s");
    flipBit(layerOf(await pinSnapshot(await put(made))), 9000);
    expect(await put(made)).toMatchObject({ name: "s", pinned: true });
    expect((await checkSnapshot("s")).status).toBe("verified");
  });
});

describe("a 0.6 snapshot in the 0.7 format", () => {
  it("answers to its old digest, keeps its parent, and gets that digest back", async () => {
    const parent = await makeSnapshot("parent");
    const child = await makeSnapshot("child", undefined, (builder) => builder.parent(parent).label("k", "v"));
    const archive = await saved(child, "all.tar.zst", { withParents: true });
    useHome();
    const loaded = await Snapshot.load(archive, undefined, { msb: "0.7" });
    expect(await names()).toEqual(["child", "parent"]);
    expect(await Snapshot.get(child.digest)).toMatchObject({ path: loaded.path, labels: [["k", "v"]] });
    expect((await Snapshot.load(archive, undefined, { msb: "0.7" })).notes).toContain("child was here already");
    await expect(Snapshot.remove("parent")).rejects.toThrow(/parent of child/);
    expect((await saveArchive("child", join(tempDir(), "back.tar"), { msb: "0.6" })).digest).toBe(child.digest);
  });

  it("takes the place of its own old folder, pin included", async () => {
    const old = await pinSnapshot(await makeSnapshot("base"));
    const loaded = await Snapshot.load(await saved(old), undefined, { msb: "0.7" });
    expect(loaded).toMatchObject({ name: "base", group: "base", pinned: true });
    expect(await names()).toEqual(["base"]);
  });
});

describe("a name", () => {
  it("is taken until force replaces its snapshot", async () => {
    await add("app");
    const other = await layered("app");
    await expect(put(other)).rejects.toMatchObject({ code: "snapshot_already_exists" });
    await put(other, { force: true });
    expect((await Snapshot.list()).map((each) => [each.name, each.digest])).toEqual([["app", other.descriptor.digest]]);
  });

  it("never replaces a group of other snapshots", async () => {
    await add("monday", { group: "app" });
    const before = stateOf(store("app"));
    for (const msb of ["0.6", "0.7"])
      await expect(put(await layered("app"), { force: true, msb })).rejects.toThrow(/group of other snapshots/);
    expect(stateOf(store("app"))).toEqual(before);
  });

  it("is plain only while it leads to that snapshot", async () => {
    await add("child", { group: "app" }, await add("app"));
    expect(await names()).toEqual(["app:app", "app:child"]);
    expect((await Snapshot.get("app")).name).toBe("app:child");
  });

  it("is free when msb has left an empty group", async () => {
    const leave = (name: string) => {
      mkdirSync(store(name), { recursive: true });
      writeFileSync(store(name, "group.json"), '{"schema":"microsandbox.snapshot-group/1","head":null}');
    };
    ["a", "b", "c"].forEach(leave);
    await add("a");
    await add("b", { msb: "0.6" });
    await renameSnapshot("a", "c");
    expect(await names()).toEqual(["b", "c"]);
  });
});

describe("a group's head", () => {
  const group = "g";

  it("follows descendants, and anything else only when it is told to", async () => {
    await add("b", { group }, await add("a", { group }));
    expect(await headOf(group)).toBe("g:b");
    const other = await add("other", { group });
    expect(await headOf(group)).toBe("g:b");
    await put(other, { group, setHead: true });
    expect(await headOf(group)).toBe("g:other");
    expect(await cliJson(["head", "g:a"])).toMatchObject({ group, previous: other.descriptor.id, changed: true });
    await expect(snapshotHead("b")).rejects.toThrow(/write g:b/);
    expect(await headOf(group)).toBe("g:a");
  });

  it("is no damaged member's to give up", async () => {
    await add("a", { group });
    const { path } = await Snapshot.get(group);
    rmSync(join(path, "group-member.json"));
    writeFileSync(join(path, "snapshot.json"), "{");
    await add("b", { group, force: true });
    expect(existsSync(path)).toBe(true);
  });

  it("passes to what replaces it, to its parent, and then to the newest member", async () => {
    const a = await add("a", { group });
    await add("b", { group }, a);
    await add("newest", { group });
    const again = await add("b", { group, force: true });
    expect(await snapshotHead(group)).toMatchObject({ head: again.descriptor.id, snapshot: { name: "g:b" } });
    await add("c", { group, setHead: true }, a);
    await Snapshot.remove("g:c");
    expect(await headOf(group)).toBe("g:a");
    await Snapshot.remove("g:a");
    expect(await headOf(group)).toBe("g:b");
    for (const name of ["g:b", "g"]) await Snapshot.remove(name);
    expect(existsSync(store(group))).toBe(false);
  });

  it("is spared by prune, unless the group is only that snapshot's name", async () => {
    await add("old", { group });
    await add("head", { group, setHead: true });
    await add("own");
    await add("newest");
    await pruneSnapshots({ keepLast: 1 });
    expect(await names()).toEqual(["g:head", "newest"]);
    expect(readdirSync(store()).toSorted()).toEqual([".groups.lock", "g", "newest"]);
  });

  it("leaves a group's other files alone when its last member goes", async () => {
    await add("a");
    writeFileSync(store("a/notes.txt"), "mine");
    await Snapshot.remove("a");
    expect(readdirSync(store("a")).toSorted()).toEqual([".group.lock", "group.json", "notes.txt"]);
  });
});

describe("rename", () => {
  it("takes the group along, unless the member is named within it", async () => {
    await add("a");
    expect(await renameSnapshot("a", "b")).toMatchObject({ name: "b", group: "b" });
    expect(await renameSnapshot("b:b", "c")).toMatchObject({ name: "b:c", group: "b" });
    await add("taken");
    await expect(renameSnapshot("b", "taken")).rejects.toMatchObject({ code: "snapshot_already_exists" });
    expect(await names()).toEqual(["b:c", "taken"]);
  });
});

it.each([".groups.lock", "g/.group.lock"])("nothing in a group changes while msb holds %s", async (file) => {
  await add("a", { group: "g" });
  const archive = await tarredFolder((await layered("b")).path);
  const fd = openSync(store(file), "r");
  tryFlock(fd, "exclusive");
  const loading = Snapshot.load(archive, undefined, { group: "g" });
  expect(await Promise.race([loading, setTimeout(500, "waiting")])).toBe("waiting");
  expect(await names()).toEqual(["g:a"]);
  closeSync(fd);
  expect((await loading).name).toBe("g:b");
});

it("a snapshot whose descriptor a reader has locked is not removed, replaced or moved", async () => {
  await add("a");
  const fd = openSync(join((await Snapshot.get("a")).path, "snapshot.json"), "r");
  tryFlock(fd, "shared");
  for (const work of [() => Snapshot.remove("a"), () => add("a", { force: true }), () => renameSnapshot("a", "b")])
    await expect(work()).rejects.toMatchObject({ code: "snapshot_in_use" });
  closeSync(fd);
  await Snapshot.remove("a");
});

describe("a delta of msb 0.7", () => {
  const [delta, base] = [fixture("0.7.2-delta.msb"), fixture("0.7.2-delta-base.msb")];
  const { digest } = EXPECTED["0.7.2-delta.msb"].snapshots[0];

  it("loads before its base in one call, and shares the base's layer", async () => {
    const [child, parent] = await loadArchives([delta, base], { group: "g" });
    expect([child.name, parent.name, child.digest]).toEqual(["g:s3", "g:base", digest]);
    expect(statSync(layerOf(parent)).nlink).toBe(2);
    expect((await checkSnapshot(child)).status).toBe("verified");
  });

  it("takes its base from an archive that is not installed", async () => {
    await cliJson(["import", delta, "--base", base]);
    expect(readdirSync(store()).toSorted()).toEqual([".groups.lock", "s3"]);
    expect((await checkSnapshot("s3")).status).toBe("verified");
  });

  it("is refused over a damaged base", async () => {
    flipBit(layerOf(await Snapshot.load(base)), 5000);
    await expect(Snapshot.load(delta)).rejects.toMatchObject({ code: "snapshot_integrity" });
    expect(await names()).toEqual(["base"]);
  });
});

it("a second argument of load is the destination, unless it looks like an archive", async () => {
  const [archive, folder] = [await tarredFolder((await layered("s")).path), tempDir()];
  expect((await cli(["load", archive, join(folder, "typo.msb")])).status).toBe(3);
  expect(await names()).toEqual([]);
  expect((await cliJson(["load", archive, join(folder, "new")])).path).toContain(join(folder, "new/s/snap_"));
  await renameSnapshot("s", "t");
  expect(await names()).toEqual(["t"]);
  await Snapshot.remove("t");
  expect(readdirSync(join(folder, "new"))).toEqual([".groups.lock"]);
});
