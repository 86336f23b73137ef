import { cpSync, mkdirSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { listRemote, pruneSnapshots, pull, push, pushSnapshots } from "../../../src/sdk/index.js";
import { KiB, makeSnapshot, MiB } from "../../support/disks.js";
import { fixture } from "../../support/home.js";
import { cli, cliJson } from "../../support/process.js";
import { testUpkeep } from "../../support/remote-upkeep.js";
import { blocksOf, flipped, folderRemote, keysIn, layoutOf, packKeys } from "../../support/remotes.js";

afterEach(() => void vi.useRealTimers());

describe("a folder", () => {
  testUpkeep(folderRemote);
});

test("the size limit counts a shared block once", async () => {
  const { url: remote } = folderRemote();
  for (const name of ["a", "b", "c", "d"])
    await push(await makeSnapshot(name, layoutOf([...blocksOf("all", 100), ...blocksOf(name, 25)])), remote);
  const plan = await pruneSnapshots({ remote, maxBytes: 750 * KiB });
  expect(plan.map(({ action, freedBytes }) => [action, Math.round(freedBytes / (100 * KiB))])).toEqual([
    ["keep", 0],
    ["keep", 0],
    ["keep", 0],
    ["remove", 1],
  ]);
});

test("a clock that runs ahead does not make a remote's snapshots old", async () => {
  const { url: remote } = folderRemote();
  await pushSnapshots([await makeSnapshot("one"), await makeSnapshot("two")], remote);
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 365 * 86_400_000 });
  await pruneSnapshots({ remote, keepLast: 1, keepWithinMs: 86_400_000 });
  expect(await listRemote(remote)).toHaveLength(2);
});

test("prune leaves alone a folder that is no remote", async () => {
  const other = folderRemote();
  await other.put(`blobs/${"a".repeat(64)}`, "someone else's");
  await pruneSnapshots({ remote: other.url });
  expect(await other.keys()).toHaveLength(1);
  await expect(pruneSnapshots({ remote: join(other.url, "absent") })).rejects.toMatchObject({ code: "file_not_found" });
});

test("an archive of layout 1 that no record names goes once it is a day old", async () => {
  const store = folderRemote();
  cpSync(fixture("remote-v1"), store.url, { recursive: true });
  const recorded = await keysIn(store, "archives");
  const [young, old] = ["a", "b"].map((digit) => `archives/${digit.repeat(64)}.${digit.repeat(12)}.tar.zst`);
  for (const key of [young, old]) await store.put(key, "left");
  for (const key of [old, ...recorded]) utimesSync(join(store.url, key), 1, 1);
  await pruneSnapshots({ remote: store.url });
  expect(await keysIn(store, "archives")).toEqual([...recorded, young].toSorted());
});

test.for([
  [{ version: 2 }, "unsupported"],
  [{ archive: "archives/../../elsewhere" }, "snapshot_integrity"],
  [{ archive: "archives/another" }, "snapshot_integrity"],
  [{ root: `blake3:${"0".repeat(64)}` }, "snapshot_integrity"],
  [{ base: "sha256:66be18ccc2dbbb8c9b1b468baaf2392ab0eba4c8e5b102b12b6aefb8f2372849" }, "snapshot_integrity"],
  [{ padding: "x".repeat(MiB) }, "snapshot_integrity"],
])("a wrong record of layout 1 is refused (%#)", async ([change, code]) => {
  const store = folderRemote();
  cpSync(fixture("remote-v1"), store.url, { recursive: true });
  const key = `snapshots/${JSON.parse(String(await store.get("names/app.json"))).digest.slice(7)}.json`;
  await store.put(key, JSON.stringify({ ...JSON.parse(String(await store.get(key))), ...change }));
  await expect(pull(store.url, "app")).rejects.toMatchObject({ code });
});

test("the five commands take --remote, and leave the home alone", async () => {
  const store = folderRemote();
  const on = ["--remote", store.url];
  const snapshots = [await makeSnapshot("one"), await makeSnapshot("two"), await makeSnapshot("three")];
  await pushSnapshots(snapshots, store.url);
  mkdirSync(join(store.url, "names/folder"));
  writeFileSync(join(store.url, "names/._one.json"), "from macOS");
  expect((await cliJson(["inspect", "one", "--verify", ...on])).verification).toBe("verified");
  expect((await cli(["remove", "two", ...on])).stdout).toBe("Removed two\n");
  expect(await cliJson(["prune", "--keep-last", "1", ...on])).toMatchObject([
    { action: "keep" },
    { action: "remove", name: "one" },
  ]);
  const [key] = await packKeys(store, snapshots[2]);
  await store.put(key, flipped(await store.get(key)));
  expect(await cli(["verify", "--all", ...on])).toMatchObject({ status: 4, stdout: "three: damaged\n" });
  expect(await cliJson(["list", ...on])).toMatchObject([{ name: "three", availability: "damaged" }]);
  expect(await cliJson(["list"])).toHaveLength(3);
});
