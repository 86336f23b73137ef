// Two operations on one remote, each stopped before a chosen request while the other goes on, or killed there.
import { AsyncLocalStorage } from "node:async_hooks";
import { cpSync, utimesSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { FolderStorage } from "../../../src/remote/storage/folder/storage.js";
import { listRemote, pruneSnapshots, pull, pullAll, push, removeSnapshots } from "../../../src/sdk/index.js";
import { makeSnapshot } from "../../support/disks.js";
import { useHome } from "../../support/home.js";
import { allBytes } from "../../support/remote-upkeep.js";
import { blocksOf, expectSame, folderRemote, keysIn, layoutOf, SCALE, type TestRemote } from "../../support/remotes.js";

const KILLED = new Error("killed");
type Gate = (request: string) => Promise<void>;
const gates = new AsyncLocalStorage<Gate | undefined>();

beforeAll(() => {
  const prototype = FolderStorage.prototype;
  for (const method of ["getRange", "stat", "put", "putIfAbsent", "delete"]) {
    const original = prototype[method];
    vi.spyOn(prototype, method).mockImplementation(async function (this: unknown, ...args) {
      await gates.getStore()?.(`${method} ${args[0]}`);
      return original.apply(this, args);
    });
  }
  const { list } = prototype;
  vi.spyOn(prototype, "list").mockImplementation(async function* (this: FolderStorage, prefix) {
    await gates.getStore()?.(`list ${prefix}`);
    yield* await gates.run(undefined, async () => {
      const objects = [];
      for await (const object of list.call(this, prefix)) objects.push(object);
      return objects;
    });
  });
});
afterAll(() => void vi.restoreAllMocks());

/** Starts `work`, and resolves once it has ended or waits before the first request that `stops` takes. */
async function until(stops: (request: string, count: number) => boolean, work: () => Promise<unknown>) {
  let [count, arrive, open]: [number, () => void, (isKilled: boolean) => void] = [0, () => {}, () => {}];
  const arrived = new Promise<void>((resolve) => (arrive = resolve));
  const opened = new Promise<boolean>((resolve) => (open = resolve));
  let isStopped = false;
  const gate: Gate = async (request) => {
    if (!(isStopped ||= stops(request, count++))) return;
    arrive();
    if (await opened) throw KILLED;
  };
  const ended = gates.run(gate, work).then(
    () => "done",
    (error) => (error === KILLED ? "killed" : Promise.reject(error)),
  );
  await Promise.race([arrived, ended]);
  return { isStopped, finish: (isKilled = false) => (open(isKilled), ended) };
}

const before = (start: string) => (request: string) => request.startsWith(start);
const [kept, gone, secret] = [blocksOf("kept", 8), blocksOf("gone", 8), blocksOf("secret", 4)];
const template = folderRemote();
const snapshots = {};

/** The remote has `kept`, in a pack that a removed snapshot shares, and a pack that is all garbage. `fresh` has blocks of both. */
beforeAll(async () => {
  useHome();
  const contents = {
    mixed: [...kept, ...secret],
    gone,
    kept,
    fresh: [...gone, ...kept.toReversed(), ...blocksOf("new", 2)],
  };
  for (const [name, blocks] of Object.entries(contents)) snapshots[name] = await makeSnapshot(name, layoutOf(blocks));
  for (const name of ["mixed", "gone", "kept"]) await push(name, template.url);
  await removeSnapshots(["mixed", "gone"], { remote: template.url });
});

function newRemote() {
  const store = folderRemote();
  cpSync(template.url, store.url, { recursive: true });
  return store;
}

async function ageClaims(store: TestRemote) {
  for (const key of await keysIn(store, "claims")) utimesSync(join(store.url, key), 1, 1);
}

async function expectWhole({ url }: TestRemote, names: string[]) {
  useHome();
  const pulled = await pullAll(url, { image: false });
  expect(pulled.map(({ target }) => target)).toEqual(expect.arrayContaining(names));
  for (const { result, error } of pulled) {
    if (error) throw error;
    expectSame(
      result,
      Object.values(snapshots).find(({ digest }) => digest === result.digest),
    );
  }
}

const OPERATIONS = {
  push: (remote: string) => push(snapshots.fresh.path, remote),
  prune: (remote: string) => pruneSnapshots({ remote }),
  pull: async (remote: string) => expectSame(await pull(remote, "kept", { image: false }), snapshots.kept),
};

test.for([
  ["push", "prune"],
  ["prune", "push"],
  ["prune", "prune"],
  ["pull", "prune"],
] as const)(
  "a %s and a %s that overlap anywhere, or die there, leave every snapshot whole",
  { timeout: 60_000 * SCALE },
  async (pair) => {
    const lengths = [];
    for (const name of pair) {
      let length = 0;
      useHome();
      await until(
        (_, count) => ((length = count + 1), false),
        () => OPERATIONS[name](newRemote().url),
      );
      lengths.push(length);
    }
    const stop = (most: number) =>
      fc.record({ at: fc.noBias(fc.nat(most)), dies: fc.noBias(fc.nat(3)).map((roll) => roll === 0) });
    const property = fc.asyncProperty(stop(lengths[0]), stop(Math.ceil(1.3 * lengths[1])), async (...stops) => {
      const store = newRemote();
      useHome();
      const running = [];
      for (const [index, name] of pair.entries())
        running.push(
          await until(
            (_, count) => count >= stops[index].at,
            () => OPERATIONS[name](store.url),
          ),
        );
      const outcomes = [await running[0].finish(stops[0].dies), await running[1].finish(stops[1].dies)];
      const names = outcomes[pair.indexOf("push")] === "done" ? ["kept", "fresh"] : ["kept"];
      await expectWhole(store, names);

      await ageClaims(store);
      await OPERATIONS.prune(store.url);
      await expectWhole(store, names);
      const bytes = await allBytes(store);
      expect([secret.some((block) => bytes.includes(block.subarray(0, 64))), await keysIn(store, "claims")]).toEqual([
        false,
        [],
      ]);
    });
    await fc.assert(property, { seed: 1, numRuns: 8 * SCALE, endOnFailure: true });
  },
);

test("a prune spares what a push has claimed", async () => {
  const store = newRemote();
  const pushing = await until(before("put records/"), () => OPERATIONS.push(store.url));
  await OPERATIONS.prune(store.url);
  expect([pushing.isStopped, await pushing.finish()]).toEqual([true, "done"]);
  await expectWhole(store, ["kept", "fresh"]);
});

test("a push gives up what a prune has condemned", async () => {
  const store = newRemote();
  const pushing = await until(before("put claims/"), () => OPERATIONS.push(store.url));
  const pruning = await until(before("delete blobs/"), () => OPERATIONS.prune(store.url));
  expect([pushing.isStopped, pruning.isStopped, await pushing.finish(), await pruning.finish()]).toEqual([
    true,
    true,
    "done",
    "done",
  ]);
  await expectWhole(store, ["kept", "fresh"]);
});

test("a prune looks again after it has condemned", async () => {
  const store = newRemote();
  const pruning = await until(before("put condemned/"), () => OPERATIONS.prune(store.url));
  await OPERATIONS.push(store.url);
  expect([pruning.isStopped, await pruning.finish()]).toEqual([true, "done"]);
  await expectWhole(store, ["kept", "fresh"]);
});

test("a push that a prune took for dead checks its record again", async () => {
  const store = newRemote();
  const pushing = await until(before("put records/"), () => OPERATIONS.push(store.url));
  await ageClaims(store);
  await OPERATIONS.prune(store.url);
  expect([pushing.isStopped, await pushing.finish()]).toEqual([true, "done"]);
  await expectWhole(store, ["kept", "fresh"]);
});

test.for([
  ["before the removal", "nothing"],
  ["after the removal", "put names/"],
])("a second name that is given %s deletes the record keeps its snapshot", async ([, pushStop]) => {
  const store = newRemote();
  const removing = await until(before("delete records/"), () => removeSnapshots(["kept"], { remote: store.url }));
  const pushing = await until(before(pushStop), () => push(snapshots.kept.path, store.url, { name: "second" }));
  expect([removing.isStopped, await removing.finish(), await pushing.finish()]).toEqual([true, "done", "done"]);
  expect(await listRemote(store.url)).toMatchObject([{ name: "second" }]);
  await expectWhole(store, ["second"]);
});

test("a pull that a repack overtakes reads the record again", async () => {
  const store = newRemote();
  useHome();
  const pulling = await until(before("getRange blobs/"), () => OPERATIONS.pull(store.url));
  await OPERATIONS.prune(store.url);
  expect([pulling.isStopped, await pulling.finish(), await keysIn(store, "damaged")]).toEqual([true, "done", []]);
});
