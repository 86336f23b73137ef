// Whichever SQLite this Node gets, and the C interface that stands in where better-sqlite3 cannot run.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { openThroughLibrary } from "../../../src/os/libsqlite.js";
import { openDatabase } from "../../../src/os/sqlite.js";
import { tempDir } from "../../support/home.js";

const failure = (code: string) => expect.objectContaining({ name: "SqliteError", code });

describe.each([
  ["the chosen SQLite", openDatabase],
  ["the C interface", openThroughLibrary],
])("%s", (_, driver) => {
  const open = (source: string | Buffer, readonly = false) => driver(source, { readonly, timeout: 0 });
  const withTable = (path = join(tempDir(), "a.db")) => ({ path, database: open(path).exec("CREATE TABLE t (a, b)") });

  test("gives back the values that it was given", () => {
    const database = open(":memory:");
    const value = fc.oneof(
      fc.constantFrom(null, "", "a\0b", Buffer.alloc(0)),
      fc.string({ unit: "binary" }),
      fc.maxSafeInteger(),
      fc.double({ noNaN: true }),
      fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    );
    const property = fc.property(value, value, (a, b) => {
      expect(database.prepare("SELECT ? AS a, ? AS b").all(a, b)).toEqual([{ a, b }]);
      expect(database.prepare("SELECT :b, :a").pluck().get({ a, b })).toEqual(b);
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
    database.close();
  });

  test("rolls back, and gives up its file, when it is closed", () => {
    const descriptors = readdirSync("/dev/fd").length;
    const { path, database } = withTable();
    const insert = database.exec("BEGIN").prepare("INSERT INTO t VALUES (1, 2)");
    expect(insert.run().changes).toBe(1);
    database.close();
    expect(() => insert.run()).toThrow("not open");
    expect(readdirSync("/dev/fd")).toHaveLength(descriptors);
    const copy = open(readFileSync(path), true);
    expect(copy.prepare("SELECT * FROM t").get()).toBeUndefined();
    copy.close();
  });

  test("names a busy, a read-only, an absent and a damaged file", () => {
    const { path, database } = withTable();
    const reader = open(path, true);
    expect(() => reader.exec("DELETE FROM t")).toThrow(failure("SQLITE_READONLY"));
    database.exec("BEGIN EXCLUSIVE");
    expect(() => reader.prepare("SELECT * FROM t").all()).toThrow(failure("SQLITE_BUSY"));
    for (const each of [database, reader]) each.close();
    expect(() => open(`${path}.absent`, true)).toThrow(failure("SQLITE_CANTOPEN"));
    writeFileSync(path, "not a database ".repeat(100));
    const damaged = open(path);
    expect(() => damaged.prepare("SELECT * FROM t")).toThrow(failure("SQLITE_NOTADB"));
    damaged.close();
  });
});
