import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { setDefaultBackend, Snapshot } from "../../../src/sdk/index.js";
import { TestCloud } from "../../support/cloud.js";
import { tempDir } from "../../support/home.js";
import { IMAGE, stoppedSandbox } from "../../support/msb.js";

/** Each makes its backend the default, with a stopped sandbox called `box`. */
const backends = {
  async local() {
    await stoppedSandbox("box");
  },
  async cloud() {
    const cloud = await TestCloud.start();
    cloud.delays = [];
    cloud.addSandbox("box");
    setDefaultBackend(cloud.choice);
  },
};

const capture = (name: string) => Snapshot.builder(name).fromSandbox("box");
const names = async (options?) => (await Snapshot.list(options)).map((handle) => handle.name);
const expectCode = (promise: Promise<unknown>, code: string) => expect(promise).rejects.toMatchObject({ code });

describe.each(["local", "cloud"] as const)("the %s backend", (kind) => {
  beforeEach(backends[kind]);
  afterEach(() => setDefaultBackend(null));

  test("gives back what it captured, by every kind of reference", async () => {
    const snap = await capture("one").label("b", "2").label("10", "x").label("9", "y").recordIntegrity().create();
    expect(snap).toMatchObject({
      referenceKind: kind === "local" ? "path" : "id",
      sizeBytes: 4n << 30n,
      imageRef: IMAGE,
      format: "raw",
      scope: "disk",
      fstype: "ext4",
      parent: null,
      sourceSandbox: "box",
      labels: [
        ["10", "x"],
        ["9", "y"],
        ["b", "2"],
      ],
    });
    for (const reference of ["one", snap.reference, snap.digest, snap.digest.slice(0, 19), snap.digest.slice(7, 19)]) {
      expect((await Snapshot.open(reference)).digest).toBe(snap.digest);
      expect(await Snapshot.get(reference)).toMatchObject({
        name: "one",
        reference: snap.reference,
        createdAt: new Date(snap.createdAt),
      });
    }
  });

  test("lists newest first, by label, in read-only handles", async () => {
    expect(await names()).toEqual([]);
    await capture("old").label("keep", "yes").create();
    await capture("new").create();
    expect(await names()).toEqual(["new", "old"]);
    expect(await names({ labels: { keep: "yes" } })).toEqual(["old"]);
    await expect((await Snapshot.list())[0].remove()).rejects.toThrow(/read-only/);
  });

  test("keeps a name unless forced, and an old handle does not reach the replacement", async () => {
    const first = await capture("one").create();
    const handle = await Snapshot.get("one");
    await expectCode(capture("one").create(), "snapshot_already_exists");
    expect((await handle.open()).digest).toBe(first.digest);
    const second = await capture("one").force().create();
    await expectCode(handle.remove(), "snapshot_not_found");
    expect((await Snapshot.open("one")).digest).toBe(second.digest);
  });

  test("creates, opens and removes under another directory", async () => {
    const dir = tempDir();
    const snap = await capture("one").destDir(dir).create();
    expect([snap.reference, snap.referenceKind]).toEqual([join(dir, "one"), "path"]);
    const second = await capture("one").destDir(dir).force().create();
    await expectCode(Snapshot.remove(snap), "snapshot_not_found");
    expect((await Snapshot.open(snap.reference)).digest).toBe(second.digest);
    await Snapshot.remove(snap.reference);
    await expectCode(Snapshot.open(snap.reference), "snapshot_not_found");
  });

  test("removes by name and through a handle", async () => {
    for (const name of ["a", "b", "c"]) await capture(name).create();
    await Snapshot.remove("a");
    await (await Snapshot.get("b")).remove();
    expect(await names()).toEqual(["c"]);
  });

  test("names each kind of failure the same way, and makes nothing", async () => {
    for (const call of [Snapshot.open, Snapshot.get, Snapshot.remove])
      await expectCode(call("no"), "snapshot_not_found");
    await expectCode(Snapshot.builder("one").fromSandbox("no").create(), "sandbox_not_found");
    await expectCode(Snapshot.builder("one").create(), "invalid_argument");
    await expectCode(capture("../one").create(), "invalid_argument");
    await expectCode(capture("one").resumable().create(), "unsupported");
    expect(await names()).toEqual([]);
  });
});
