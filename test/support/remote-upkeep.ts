// Looking after a remote, on every kind of storage that can free its own space.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, test } from "vitest";
import {
  checkSnapshot,
  checkStore,
  inspectSnapshot,
  listRemote,
  pinSnapshot,
  pruneSnapshots,
  pull,
  push,
  pushSnapshots,
  remoteUsage,
  removeSnapshots,
  Snapshot,
  unpinSnapshot,
} from "../../src/sdk/index.js";
import { KiB, makeSnapshot } from "./disks.js";
import { currentHome, fixture, useHome } from "./home.js";
import { cacheLayeredImage, snapshotOnLayeredImage } from "./images.js";
import {
  blocksOf,
  expectSame,
  filesUnder,
  flipped,
  keysIn,
  layoutOf,
  makeChain,
  packKeys,
  recordKey,
  type TestRemote,
} from "./remotes.js";

/** Each snapshot's name, with its status or the code of its error. */
export async function verdicts(remote: string) {
  const found = {};
  for await (const each of checkStore({ remote }))
    found[each.snapshot.name ?? each.snapshot.digest] = each.report?.status ?? each.error.code;
  return found;
}

/** Noise does not compress, so a remote that has such a block has its very bytes. */
export const allBytes = async (remote: TestRemote) =>
  Buffer.concat(await Promise.all((await remote.keys()).map(remote.get)));

export function testUpkeep(newRemote: () => TestRemote) {
  let store: TestRemote;
  let remote: string;
  beforeEach(() => void ({ url: remote } = store = newRemote()));
  const names = async () => (await listRemote(remote)).map(({ name }) => name);
  const remove = async (references: string[], force = false) =>
    (await removeSnapshots(references, { remote, force })).map(({ error }) => error?.code ?? null);

  test("list and inspect say what they say at home, and usage what sharing saves", async () => {
    const chain = await makeChain(2);
    await pushSnapshots(
      [...chain, await makeSnapshot("ci", undefined, (builder) => builder.label("stage", "ci"))],
      remote,
    );
    const common = (record) => ({
      ...record,
      reference: 0,
      referenceKind: 0,
      allocatedBytes: 0,
      sharedBytes: 0,
      countedBytes: 0,
    });
    expect((await listRemote(remote)).map(common)).toEqual(
      (await Snapshot.list()).map((each) => common(each.toJSON())),
    );
    expect(await listRemote(remote, { labels: { stage: "ci" } })).toMatchObject([{ name: "ci" }]);
    expect(await inspectSnapshot(chain[1].digest.slice(0, 20), { remote })).toMatchObject({
      name: "link1",
      parent: chain[0].digest,
    });
    const { storedBytes, unsharedBytes } = await remoteUsage(remote);
    expect([storedBytes, unsharedBytes].map((bytes) => Math.round(bytes / (120 * KiB)))).toEqual([2, 3]);
  });

  test("verify finds rot in any object and installs nothing, and a push from another home mends it", async () => {
    const home = currentHome();
    cacheLayeredImage();
    const base = await snapshotOnLayeredImage("base");
    const { archiveDigest } = await push(base, remote);
    expect(await checkSnapshot("base", { remote, expect: archiveDigest })).toMatchObject({
      status: "verified",
      archiveDigest,
      missing: [],
    });
    await expect(checkSnapshot("base", { remote, expect: "0".repeat(64) })).rejects.toThrow(/not the expected/);
    // The second is in the list of blocks, which no pull reads.
    for (const at of [undefined, 150]) {
      const [key] = await packKeys(store, base);
      await store.put(key, flipped(await store.get(key), at));
      useHome();
      expect(await verdicts(remote)).toEqual({ base: "snapshot_integrity" });
      expect(filesUnder(currentHome())).toEqual([]);
      useHome(home);
      expect(await push(base, remote)).toMatchObject({ archiveDigest, notes: [expect.stringContaining("replaced")] });
      expect(await verdicts(remote)).toEqual({ base: "verified" });
    }
    await pruneSnapshots({ remote });
    expect([(await keysIn(store, "blobs")).length, await keysIn(store, "damaged")]).toEqual([2, []]);
  });

  test("remove spares a parent, and takes a snapshot with its last name", async () => {
    const chain = await makeChain(3);
    await pushSnapshots(chain, remote);
    await push("link0", remote, { name: "alias" });
    expect(await remove(["link1", "absent", "alias"])).toEqual(["snapshot_has_children", "snapshot_not_found", null]);
    expect(await remove(["link0"], true)).toEqual([null]);
    expect(await names()).toEqual(["link2", "link1"]);
    await pruneSnapshots({ remote });
    useHome();
    expectSame(await pull(remote, "link2"), chain[2]);
    expect(await remove([chain[1].digest, "link2"])).toEqual([null, null]);
    await pruneSnapshots({ remote });
    expect(await store.keys()).toEqual(["layout.json"]);
  });

  test("prune follows the policy, and no byte of what it removed is left, also in a shared pack", async () => {
    // The first frame stays whole, and the second loses every other block.
    const [shared, secret] = [blocksOf("shared", 1100), blocksOf("secret", 76)];
    const old = await makeSnapshot(
      "old",
      layoutOf(shared.flatMap((block, index) => [block, ...(index < 1024 ? [] : [secret[index - 1024]])])),
    );
    const kept = await makeSnapshot("kept", layoutOf([...shared.slice(500), ...shared.slice(0, 500)]));
    await pushSnapshots([old, kept], remote);
    const before = await allBytes(store);
    expect(secret.every((block) => before.includes(block.subarray(0, 64)))).toBe(true);

    await expect(pruneSnapshots({ remote, keepLast: 0 })).rejects.toThrow(/no usable snapshot/);
    const plan = await pruneSnapshots({ remote, keepLast: 1, dryRun: true });
    expect((await allBytes(store)).equals(before)).toBe(true);
    expect(await pruneSnapshots({ remote, keepLast: 1 })).toEqual(plan);
    const after = await allBytes(store);
    expect(secret.some((block) => after.includes(block.subarray(0, 64)))).toBe(false);
    expect(plan.map(({ action }) => action)).toEqual(["keep", "remove"]);
    expect(Math.abs(before.length - after.length - plan[1].freedBytes)).toBeLessThan(4 * KiB);
    expect((await push(kept, remote)).sent).toBe("nothing");
    useHome();
    expectSame(await pull(remote, "kept"), kept);
  });

  test("prune keeps what is pinned in the home that runs it", async () => {
    await pushSnapshots([await makeSnapshot("old"), await makeSnapshot("new")], remote);
    const reasons = async () => (await pruneSnapshots({ remote, keepLast: 1 })).map(({ reason }) => reason);
    await pinSnapshot("old");
    expect(await reasons()).toContain("pinned in this home");
    expect(await listRemote(remote)).toHaveLength(2);
    await unpinSnapshot("old");
    await reasons();
    expect((await listRemote(remote)).map(({ name }) => name)).toEqual(["new"]);
  });

  test("prune frees nothing while a record cannot be read", async () => {
    const [one, two] = [await makeSnapshot("one"), await makeSnapshot("two")];
    await pushSnapshots([one, two], remote);
    const [blobs, record] = [await keysIn(store, "blobs"), String(await store.get(recordKey(one)))];
    for (const text of [record.slice(0, 99), record.replace('"version":2', '"version":3')]) {
      await store.put(recordKey(one), text);
      const notes = [];
      await pruneSnapshots({ remote, keepLast: 1, onNote: (note) => notes.push(note) });
      expect([await keysIn(store, "blobs"), notes]).toEqual([blobs, [expect.stringContaining("freed no more")]]);
    }
    expect(await remove(["one"])).toEqual([null]);
    await pruneSnapshots({ remote });
    expect(await keysIn(store, "blobs")).toHaveLength(2);
  });

  describe("of layout 1", () => {
    const APP = "sha256:66be18ccc2dbbb8c9b1b468baaf2392ab0eba4c8e5b102b12b6aefb8f2372849";
    beforeEach(async () => {
      for (const key of filesUnder(fixture("remote-v1")))
        await store.put(key, readFileSync(join(fixture("remote-v1"), key)));
    });

    test("is listed, verified and pulled, with the base from the home if that has it", async () => {
      const [app, base] = await listRemote(remote);
      expect(app).toMatchObject({ name: "app", digest: APP, parent: base.digest, condition: "ready" });
      expect(await verdicts(remote)).toEqual({ app: "verified", base: "verified" });
      const pulled = await pull(remote, "app");
      expect(await checkSnapshot(pulled)).toMatchObject({
        status: "verified",
        missing: [expect.stringContaining("parent")],
      });
      useHome();
      await pull(remote, "base");
      const key = (await keysIn(store, "archives")).find((each) => each.includes(base.digest.slice(7))) as string;
      await store.put(key, flipped(await store.get(key)));
      expectSame(await pull(remote, "app"), pulled);
      expect(await verdicts(remote)).toEqual({ app: "snapshot_integrity", base: "snapshot_integrity" });
    });

    test("takes new pushes, and gives up a base only when no delta needs it", async () => {
      expect(await remove(["base"], true)).toEqual(["snapshot_has_children"]);
      await push(await pull(remote, "app"), remote);
      expect(await remove(["base"], true)).toEqual([null]);
      await pruneSnapshots({ remote });
      expect([await keysIn(store, "archives"), await verdicts(remote)]).toEqual([[], { app: "verified" }]);
    });
  });
}
