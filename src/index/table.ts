// The index's storage. It only ever saves reading folders again, so no failure here may fail an operation:
// a table that is busy, full, read-only or corrupt is passed over, and the folders answer in its place.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import type { Home } from "../msb/home.js";
import { ensureFile } from "../os/durable.js";
import { type Database, openDatabase } from "../os/sqlite.js";
import { stampOf, statOf } from "../os/stamp.js";
import { hasCode } from "../errors.js";
import { paced } from "../pacer.js";

interface Entry {
  readonly key: string;
  readonly body: string;
  readonly crc: number;
}

/** The rows, within one transaction. */
export interface Rows {
  get<Row>(key: string): Row | undefined;
  /** A null row is deleted. */
  put(key: string, row: unknown): void;
  clear(): void;
}

export class DamagedIndexError extends Error {}

let latest: Table | undefined;

export function tableOf(home: Home): Table {
  const path = join(home.state, "index-v1.db");
  return (latest = latest?.path === path ? latest : new Table(path));
}

export class Table {
  #rows = new Map<string, unknown>();
  #stamp = "";
  #corrupt = false;

  constructor(readonly path: string) {}

  /** Every row whose key is a path. */
  async readAll<Row>(): Promise<ReadonlyMap<string, Row>> {
    const rows = new Map<string, Row>();
    try {
      const stats = statOf(this.path);
      if (!stats || this.#corrupt) return rows;
      if (stampOf(stats) === this.#stamp) return this.#rows as Map<string, Row>;
      const select = "SELECT key, body, crc FROM entries WHERE key LIKE '/%'";
      const entries = this.#reading((database) => database.prepare<[], Entry>(select).all());
      await paced(entries, (entry) => rows.set(entry.key, rowOf(entry)));
      [this.#rows, this.#stamp] = [rows, stampOf(stats)];
      return rows;
    } catch (error) {
      this.#noteFailure(error);
      return new Map();
    }
  }

  /** Undefined if the table cannot be read. */
  read<Result>(work: (rows: Rows) => Result): Result | undefined {
    try {
      return existsSync(this.path) ? this.#reading((database) => work(rowsIn(database))) : undefined;
    } catch (error) {
      return void this.#noteFailure(error);
    }
  }

  async write(work: (rows: Rows) => Promise<void>): Promise<void> {
    let database: Database | undefined;
    try {
      if (this.#corrupt) this.clear();
      ensureFile(this.path);
      database = openDatabase(this.path, { timeout: 0 });
      database.exec(
        "BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, body TEXT, crc INTEGER)",
      );
      await work(rowsIn(database));
      database.exec("COMMIT");
    } catch (error) {
      // The next reader finds the same changes in the folders.
      if (error instanceof DamagedIndexError || hasCode(error, "SQLITE_CORRUPT")) this.clear();
    } finally {
      database?.close();
    }
  }

  clear(): void {
    try {
      for (const suffix of ["", "-journal"]) rmSync(this.path + suffix, { force: true });
      this.#corrupt = false;
    } catch {
      // Nothing can be saved there either.
    }
  }

  #reading<Result>(work: (database: Database) => Result): Result {
    const database = openDatabase(this.path, { readonly: true, timeout: 0 });
    try {
      return work(database.exec("BEGIN"));
    } finally {
      database.close();
    }
  }

  #noteFailure(error: unknown): void {
    this.#corrupt = !hasCode(error, "SQLITE_BUSY", "unsupported");
  }
}

function rowsIn(database: Database): Rows {
  const select = database.prepare<[string], Entry>("SELECT key, body, crc FROM entries WHERE key = ?");
  const insert = database.prepare("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)");
  const drop = database.prepare("DELETE FROM entries WHERE key = ?");
  return {
    get(key) {
      const entry = select.get(key);
      return entry && rowOf({ ...entry, key });
    },
    put(key, row) {
      const body = JSON.stringify(row);
      if (row === null) drop.run(key);
      else insert.run(key, body, crc32(key + body));
    },
    clear: () => void database.exec("DELETE FROM entries"),
  };
}

function rowOf<Row>({ key, body, crc }: Entry): Row {
  // SQLite does not notice a flipped bit inside a value.
  if (crc32(key + body) !== crc) throw new DamagedIndexError();
  return JSON.parse(body);
}
