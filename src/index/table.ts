// The index's storage. It only ever saves reading descriptors again, so no failure here may fail an operation:
// a table that is busy, full, read-only or corrupt is passed over, and the folders answer in its place.
import { rmSync } from "node:fs";
import { crc32 } from "node:zlib";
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

export class Table<Row> {
  #rows = new Map<string, Row>();
  #stamp = "";
  #corrupt = false;

  constructor(private readonly path: string) {}

  async read(): Promise<ReadonlyMap<string, Row>> {
    const rows = new Map<string, Row>();
    try {
      const stats = statOf(this.path);
      if (stampOf(stats) === this.#stamp) return this.#rows;
      this.#corrupt = false;
      if (!stats) return rows;
      await paced(this.#selectAll(), ({ key, body, crc }) => {
        // SQLite does not notice a flipped bit inside a value.
        if (crc32(key + body) !== crc) throw new SyntaxError("a row of the index is damaged");
        rows.set(key, JSON.parse(body));
      });
      [this.#rows, this.#stamp] = [rows, stampOf(stats)];
      return rows;
    } catch (error) {
      this.#corrupt = !hasCode(error, "SQLITE_BUSY", "unsupported");
      return new Map();
    }
  }

  /** A null row is deleted. */
  async write(changes: ReadonlyArray<readonly [string, Row | null]>, { fresh = false } = {}): Promise<void> {
    let database: Database | undefined;
    try {
      if (fresh || this.#corrupt) for (const suffix of ["", "-journal"]) rmSync(this.path + suffix, { force: true });
      if (changes.length === 0) return;
      ensureFile(this.path);
      database = openDatabase(this.path, { timeout: 0 });
      database.exec(
        "BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, body TEXT, crc INTEGER)",
      );
      const put = database.prepare("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)");
      const drop = database.prepare("DELETE FROM entries WHERE key = ?");
      await paced(changes, ([key, row]) => {
        const body = JSON.stringify(row);
        if (row === null) drop.run(key);
        else put.run(key, body, crc32(key + body));
      });
      database.exec("COMMIT");
    } catch {
      // The next reader finds the same changes in the folders.
    } finally {
      database?.close();
    }
  }

  #selectAll(): Entry[] {
    const database = openDatabase(this.path, { readonly: true, timeout: 0 });
    try {
      return database.prepare<[], Entry>("SELECT key, body, crc FROM entries").all();
    } finally {
      database.close();
    }
  }
}
