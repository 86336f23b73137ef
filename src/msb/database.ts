// Reads msb's database from a copy in memory, never through SQLite's own locks. The caller's process may have the same
// database open in the `microsandbox` package's SQLite, and POSIX locks belong to the process: a second SQLite would reset
// its shared memory, and closing any descriptor would drop its locks. A copy also leaves the files exactly as they were.
import { accessSync, closeSync, constants, fstatSync, openSync, readFileSync, readSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Database, openDatabase } from "../os/sqlite.js";
import { stampOf, statOf } from "../os/stamp.js";
import { hasCode, StorageError } from "../errors.js";
import type { Home } from "./home.js";
import { applyLog } from "./wal.js";

/** Defined by the build, in the CLI's bundle alone. */
declare const IS_CLI: true | undefined;

const MAX_ATTEMPTS = 20;
const LOG_HEADER_BYTES = 32;
const WORTH_COPYING_BYTES = 2 << 20;

/** Each database's descriptor stays open for as long as its file exists. */
const descriptors = new Map<string, number>();

let latest: { stamp: string; database: Database | null } | undefined;

export function databasePath(home: Home): string {
  return join(home.root, "db", "msb.db");
}

export function databaseStamp(home: Home): string {
  return stampOf(statOf(databasePath(home))) + stampOf(statOf(`${databasePath(home)}-wal`));
}

/** Whether no other SQLite can have the database open in this process. The CLI never loads the package. */
export function isOnlySqlite(): boolean {
  return typeof IS_CLI !== "undefined";
}

/** Null if msb has never run in this home. */
export function queryMsb<Result>(home: Home, query: (database: Database) => Result): Result | null {
  const path = databasePath(home);
  try {
    if (isBetterInPlace(path)) return queryInPlace(path, query);
    const stamp = path + databaseStamp(home);
    if (latest?.stamp !== stamp) {
      latest?.database?.close();
      latest = undefined;
      const image = consistentImage(path);
      latest = { stamp, database: image && openDatabase(image, { readonly: true }) };
    }
    return latest.database && query(latest.database);
  } catch (cause) {
    if (!(cause instanceof Error) || cause.name !== "SqliteError") throw cause;
    throw new StorageError(`msb's database ${path} cannot be read: ${cause.message}`, "Check it with `msb ls`.", {
      cause,
    });
  }
}

/** The database has a row for each snapshot, so a copy takes longer as the store grows. */
function isBetterInPlace(path: string): boolean {
  if (!isOnlySqlite() || (statOf(path)?.size ?? 0) <= WORTH_COPYING_BYTES) return false;
  try {
    // SQLite makes its log and its shared memory beside the file, even to read.
    for (const each of [path, dirname(path)]) accessSync(each, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

function queryInPlace<Result>(path: string, query: (database: Database) => Result): Result {
  const database = openDatabase(path, { fileMustExist: true });
  try {
    return query(database.exec("PRAGMA query_only = ON"));
  } finally {
    database.close();
  }
}

/** While the log keeps its header, it still holds every page that a checkpoint may have been writing under us. */
function consistentImage(path: string): Buffer | null {
  const fd = descriptorFor(path);
  if (fd === null) return null;
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const header = readLog(path).subarray(0, LOG_HEADER_BYTES);
    const before = fstatSync(fd);
    const pages = Buffer.alloc(before.size);
    readSync(fd, pages, 0, pages.length, 0);
    const log = readLog(path);
    const steady = header.length > 0 || before.ctimeMs === fstatSync(fd).ctimeMs;
    if (steady && header.equals(log.subarray(0, LOG_HEADER_BYTES)))
      return pages.length > 0 ? applyLog(pages, log) : null;
  }
  throw new StorageError(`msb's database ${path} keeps changing`, "Try again when msb is less busy.");
}

function readLog(path: string): Buffer {
  try {
    return readFileSync(`${path}-wal`);
  } catch (error) {
    if (hasCode(error, "ENOENT")) return Buffer.alloc(0);
    throw error;
  }
}

function descriptorFor(path: string): number | null {
  for (const [key, fd] of descriptors) {
    if (fstatSync(fd).nlink > 0) continue;
    closeSync(fd);
    descriptors.delete(key);
  }
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return null;
  const key = `${stats.dev}:${stats.ino}`;
  if (!descriptors.has(key)) descriptors.set(key, openSync(path, "r"));
  return descriptors.get(key) as number;
}
