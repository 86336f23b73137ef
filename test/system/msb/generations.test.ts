import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { checkSnapshot, saveArchive, Snapshot, snapshotTree } from "../../../src/sdk/index.js";
import { EXPECTED, installFixture, saved } from "../../support/archives.js";
import { makeSnapshot, stateOf } from "../../support/disks.js";
import { currentHome, fixture, tempDir, useHome } from "../../support/home.js";
import { msb, msbBinary } from "../../support/msb.js";
import { run } from "../../support/process.js";

const newer = (...args: string[]) => msb(args, "0.7.2");

async function expectBothLoad(archive: string, snapshots: number) {
  for (const version of ["0.6.18", "0.7.2"] as const) {
    useHome();
    await msb(["snapshot", "load", archive], version);
    const loaded = await Snapshot.list();
    expect(loaded).toHaveLength(snapshots);
    expect((await snapshotTree()).at(-1)?.depth).toBe(snapshots - 1);
    for (const { path } of loaded) await msb(["snapshot", "verify", path], version);
  }
}

describe("snapshots that msb 0.7 keeps in a group", () => {
  it("are read without a change to the home, and saved with their parents for both versions", async () => {
    for (const name of ["0.7.2-parents.msb", "0.7.2-two-layers.msb"])
      await newer("snapshot", "load", fixture(name), "--group", "box");
    const before = ["snapshots", "db"].map((folder) => stateOf(join(currentHome(), folder)));
    expect((await Snapshot.list()).map((each) => each.name)).toEqual(["box:s3", "box:s2", "box:s1"]);
    expect((await checkSnapshot("box")).snapshot.digest).toBe(EXPECTED["0.7.2-two-layers.msb"].snapshots[0].digest);
    const archive = await saved("box:s3", "out.tar.zst", { withParents: true, msb: "0.6" });
    expect(["snapshots", "db"].map((folder) => stateOf(join(currentHome(), folder)))).toEqual(before);
    await expectBothLoad(archive, 3);
  });

  it("travel to both versions as the parents of a snapshot of ours", async () => {
    await newer("snapshot", "load", fixture("0.7.2-parents.msb"), "--group", "box");
    const child = await makeSnapshot("child", undefined, (builder) => builder.parent("box:s2").msb("0.6"));
    const archive = join(tempDir(), "out.tar.zst");
    const { digest, notes } = await saveArchive(child, archive, { withParents: true, msb: "0.6" });
    expect(notes.at(-1)).toContain(`the digest ${child.digest} becomes ${digest}`);
    await expectBothLoad(archive, 3);
  });

  it("leave a group that msb still uses when they are removed", async () => {
    await newer("snapshot", "load", fixture("0.7.2-parents.msb"), "--group", "box");
    await Snapshot.remove("box:s2");
    await newer("snapshot", "verify", "box:s1");
    await newer("snapshot", "load", fixture("0.7.2-integrity.msb"), "--group", "box");
    expect((await checkSnapshot("box:s2")).status).toBe("verified");
  });
});

describe("a legacy folder", () => {
  const name = "0.6.6-integrity.tar.zst";
  const { translated } = EXPECTED[name].snapshots[0];

  it("is saved for both versions, under the digest that msb 0.6 would give it", async () => {
    const archive = join(tempDir(), "out.tar.zst");
    expect((await saveArchive(await installFixture(name, "old"), archive)).digest).toBe(translated["0.6.18"].digest);
    await expectBothLoad(archive, 1);
  });

  it.each(["0.6.18", "0.7.2"] as const)("is followed when msb %s converts it in place", async (version) => {
    await installFixture(name, "old");
    await Snapshot.list();
    await msb(["snapshot", "ls"], version);
    expect((await Snapshot.list()).map((each) => each.digest)).toEqual([translated[version].digest]);
    expect((await checkSnapshot("old")).status).toBe("verified");
    await Snapshot.remove("old");
  });
});

describe("an archive that msb writes and cannot load itself", () => {
  it.each([
    ["0.6.18", "a reformatted descriptor", "\n"],
    ["0.7.2", "a snapshot of 0.6", ""],
  ] as const)("loads here: from %s, of %s", async (version, _, appended) => {
    const snapshot = await makeSnapshot("base", undefined, (builder) => builder.label("a", "b"));
    const archive = join(tempDir(), "out.tar.zst");
    appendFileSync(join(snapshot.path, "snapshot.json"), appended);
    await msb(["snapshot", "save", snapshot.path, archive], version);
    useHome();
    expect((await run(msbBinary(version), ["snapshot", "load", archive])).status).toBe(1);
    const { path } = await Snapshot.load(archive);
    expect((await Snapshot.get(snapshot.digest)).path).toBe(path);
  });
});
