import { cpSync, existsSync, readFileSync, renameSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openDatabase } from "../../../src/os/sqlite.js";
import { expect, test } from "vitest";
import { applyLog } from "../../../src/msb/wal.js";
import { InvalidArgumentError, Snapshot, SnapshotNotFoundError } from "../../../src/sdk/index.js";
import { diskOf, makeSnapshot, noise, smallLayout, writeAt } from "../../support/disks.js";
import { currentHome, tempDir } from "../../support/home.js";
import { cliJson } from "../../support/process.js";

const indexFile = () => join(currentHome(), "msbsnap/index-v1.db");
const listed = async (labels?) =>
  (await Snapshot.list({ labels })).map((handle) => `${handle.name}${handle.damage ? "!" : ""}`);

test("a snapshot is found by name, path, digest and prefix", async () => {
  const { digest, path } = await makeSnapshot("s");
  await makeSnapshot("other");
  for (const reference of ["s", path, `${path}/`, digest, digest.slice(7), digest.slice(0, 19), digest.slice(7, 15)]) {
    expect((await Snapshot.get(reference)).digest, reference).toBe(digest);
  }
  // Too short to tell from a mistyped name.
  await expect(Snapshot.get(digest.slice(7, 11))).rejects.toThrow(SnapshotNotFoundError);
});

test("a prefix of two digests is refused", async () => {
  const prefixes: string[] = [];
  while (new Set(prefixes).size === prefixes.length)
    prefixes.push((await makeSnapshot(`s${prefixes.length}`)).digest.slice(0, 8));
  await expect(Snapshot.open(prefixes.at(-1))).rejects.toThrow(InvalidArgumentError);
});

test("list filters by every label given, newest first", async () => {
  await makeSnapshot("a", smallLayout(), (builder) => builder.label("k", "1").label("j", "x"));
  await makeSnapshot("b", smallLayout(), (builder) => builder.label("k", "1"));
  await makeSnapshot("c", smallLayout(), (builder) => builder.label("k", "2"));
  expect(await listed({ k: "1" })).toEqual(["b", "a"]);
  expect(await listed({ k: "1", j: "x" })).toEqual(["a"]);
});

test("the index follows copies, moves, edits and deletions by hand", async () => {
  const [a, b] = [await makeSnapshot("a"), await makeSnapshot("b")];
  expect(await listed()).toEqual(["b", "a"]);
  cpSync(a.path, `${a.path}2`, { recursive: true });
  renameSync(b.path, `${b.path}2`);
  expect(await listed()).toEqual(["b2", "a", "a2"]);

  const descriptor = join(a.path, "snapshot.json");
  writeFileSync(descriptor, readFileSync(descriptor, "utf8").replace('"labels":{}', '"labels":{"k":"v"}'));
  truncateSync(diskOf({ path: `${a.path}2` }), 10);
  rmSync(`${b.path}2`, { recursive: true });
  expect(await listed()).toEqual(["a", "a2!"]);
  expect(await listed({ k: "v" })).toEqual(["a"]);
});

test.each(
  Object.entries({
    deleted: () => rmSync(indexFile()),
    emptied: () => truncateSync(indexFile()),
    overwritten: () => writeFileSync(indexFile(), noise(20_000)),
    "cut short": () => truncateSync(indexFile(), 5000),
    "changed inside a value": () =>
      writeAt(indexFile(), readFileSync(indexFile()).indexOf('"name":"far"') + 8, Buffer.from("b")),
  }),
)("an index that was %s is rebuilt, and forgets nothing", async (_, damage) => {
  await makeSnapshot("near");
  await makeSnapshot("far", smallLayout(), (builder) => builder.destDir(tempDir()));
  await listed();
  damage();
  expect((await cliJson(["list"])).map(({ name }) => name)).toEqual(["far", "near"]);
  const database = openDatabase(indexFile(), { readonly: true });
  expect(database.prepare("SELECT body ->> 'name' FROM entries").pluck().all()).toEqual(
    expect.arrayContaining(["near", "far"]),
  );
  database.close();
  expect(statSync(indexFile()).mode & 0o077).toBe(0);
});

test("a locked index fails nothing", async () => {
  await makeSnapshot("a");
  await listed();
  const database = openDatabase(indexFile());
  database.exec("BEGIN EXCLUSIVE");
  await makeSnapshot("b");
  expect((await cliJson(["list"])).map(({ name }) => name)).toEqual(["b", "a"]);
  database.close();
  expect(existsSync(indexFile())).toBe(true);
});

test("a copy of a WAL database has exactly its committed rows, wherever its log is cut", () => {
  const path = join(tempDir(), "wal.db");
  const database = openDatabase(path);
  database.exec("PRAGMA journal_mode=WAL; CREATE TABLE t (n INTEGER, filler BLOB)");
  const add = (n) => database.prepare("INSERT INTO t VALUES (?, ?), (?, ?)").run(n, noise(3000, n), n, noise(3000, n));
  const count = (log) =>
    openDatabase(applyLog(readFileSync(path), log))
      .prepare("SELECT count(*) FROM t")
      .pluck()
      .get();
  for (let n = 0; n < 20; n++) add(n);
  // The log is then reused from its start, with older frames left after the new ones.
  database.exec("PRAGMA wal_checkpoint(RESTART)");
  for (let n = 0; n < 3; n++) add(n);

  const log = readFileSync(`${path}-wal`);
  expect(count(log)).toBe(46);
  const counts = Array.from({ length: 100 }, (_, step) => count(log.subarray(0, step * 1000)));
  expect([...new Set(counts)]).toEqual([40, 42, 44, 46]);
  log[100] ^= 1;
  expect(count(log)).toBe(40);
  database.close();
});
