// SQLite through its C interface, for where better-sqlite3 cannot run: mainly Node 20, without an install script.
import { UnsupportedError } from "../errors.js";
import { findLibrary } from "./native.js";
import type { Database, OpenOptions, Statement } from "./sqlite.js";

const PROTOTYPES = {
  open: "int sqlite3_open_v2(str, _Out_ void **, int, str)",
  close: "int sqlite3_close_v2(void *)",
  timeout: "int sqlite3_busy_timeout(void *, int)",
  deserialize: "int sqlite3_deserialize(void *, str, void *, int64, int64, uint)",
  message: "str sqlite3_errmsg(void *)",
  exec: "int sqlite3_exec(void *, str, void *, void *, void *)",
  changes: "int sqlite3_changes(void *)",
  prepare: "int sqlite3_prepare_v2(void *, str, int, _Out_ void **, void *)",
  step: "int sqlite3_step(void *)",
  reset: "int sqlite3_reset(void *)",
  finalize: "int sqlite3_finalize(void *)",
  parameterCount: "int sqlite3_bind_parameter_count(void *)",
  parameterName: "str sqlite3_bind_parameter_name(void *, int)",
  bindNull: "int sqlite3_bind_null(void *, int)",
  bindNumber: "int sqlite3_bind_double(void *, int, double)",
  bindInteger: "int sqlite3_bind_int64(void *, int, int64)",
  bindText: "int sqlite3_bind_text(void *, int, void *, int, intptr)",
  bindBlob: "int sqlite3_bind_blob(void *, int, void *, int, intptr)",
  columnCount: "int sqlite3_column_count(void *)",
  columnName: "str sqlite3_column_name(void *, int)",
  columnType: "int sqlite3_column_type(void *, int)",
  columnNumber: "double sqlite3_column_double(void *, int)",
  columnBytes: "void *sqlite3_column_blob(void *, int)",
  columnLength: "int sqlite3_column_bytes(void *, int)",
  copy: "void *memcpy(void *, void *, size_t)",
};
const [OPEN_READONLY, OPEN_EXISTING, OPEN_OR_CREATE] = [1, 2, 6];
const DESERIALIZE_READONLY = 4;
const [OK, ROW, DONE] = [0, 100, 101];
const [TEXT, BLOB, NULL] = [3, 4, 5];
/** Has SQLite copy a bound value. */
const TRANSIENT = -1;
const CODES: Record<number, string> = { 5: "BUSY", 8: "READONLY", 11: "CORRUPT", 14: "CANTOPEN", 26: "NOTADB" };

/** An address in SQLite's memory. */
type Pointer = unknown;
type Calls = Record<keyof typeof PROTOTYPES, <Result = number>(...args: unknown[]) => Result>;

let sqlite: Calls;

function load(): Calls {
  const library = findLibrary("sqlite3", 0, "sqlite3_deserialize");
  if (!library) {
    throw new UnsupportedError(
      `better-sqlite3 has no binary for Node ${process.versions.node} here, and the system has no libsqlite3`,
      "Use Node 22.15 or later, or install SQLite's library (`apt install libsqlite3-0`).",
    );
  }
  const calls = Object.entries(PROTOTYPES).map(([name, text]): unknown[] => [name, library.func(text)]);
  return Object.fromEntries(calls) as Calls;
}

export function openThroughLibrary(source: string | Buffer, options: Required<OpenOptions>): Database {
  sqlite ??= load();
  return new Connection(source, options);
}

class Connection implements Database {
  #handle: Pointer;
  /** By their text, so that a connection that stays open holds one of each. */
  readonly #statements = new Map<string, Pointer>();
  /** SQLite reads these bytes in place for as long as it is open. */
  readonly #image: Buffer | undefined;

  constructor(source: string | Buffer, { readonly, fileMustExist, timeout }: Required<OpenOptions>) {
    const opened: Pointer[] = [null];
    const path = typeof source === "string" ? source : ":memory:";
    const writable = fileMustExist ? OPEN_EXISTING : OPEN_OR_CREATE;
    const status = sqlite.open(path, opened, readonly ? OPEN_READONLY : writable, null);
    this.#handle = opened[0];
    try {
      this.#check(status);
      sqlite.timeout(this.#handle, timeout);
      if (typeof source === "string") return;
      this.#image = Buffer.from(source);
      const { length } = this.#image;
      this.#check(sqlite.deserialize(this.#handle, "main", this.#image, length, length, DESERIALIZE_READONLY));
    } catch (error) {
      this.close();
      throw error;
    }
  }

  exec(sql: string): this {
    this.#check(sqlite.exec(this.#live(), sql, null, null, null));
    return this;
  }

  prepare<Parameters extends unknown[], Row>(sql: string): Statement<Parameters, Row> {
    if (!this.#statements.has(sql)) {
      const prepared: Pointer[] = [null];
      this.#check(sqlite.prepare(this.#live(), sql, -1, prepared, null));
      this.#statements.set(sql, prepared[0]);
    }
    const statement = this.#statements.get(sql);
    const reading = (pluck: boolean): Statement<Parameters, Row> => ({
      all: (...parameters) => this.#rows(statement, parameters, pluck) as Row[],
      get: (...parameters) => this.#rows(statement, parameters, pluck)[0] as Row | undefined,
      run: (...parameters) => {
        this.#rows(statement, parameters, pluck);
        return { changes: sqlite.changes(this.#handle) };
      },
      pluck: () => reading(true),
    });
    return reading(false);
  }

  close(): void {
    for (const statement of this.#statements.values()) sqlite.finalize(statement);
    this.#statements.clear();
    sqlite.close(this.#handle);
    this.#handle = null;
  }

  #rows(statement: Pointer, parameters: unknown[], pluck: boolean): unknown[] {
    this.#live();
    try {
      for (let at = sqlite.parameterCount(statement); at > 0; at--) {
        const name = sqlite.parameterName<string | null>(statement, at);
        const value = name ? (parameters[0] as Record<string, unknown>)[name.slice(1)] : parameters[at - 1];
        this.#check(bind(statement, at, value));
      }
      const rows: unknown[] = [];
      let names: string[] | undefined;
      while (this.#check(sqlite.step(statement)) === ROW) {
        names ??= Array.from({ length: sqlite.columnCount(statement) }, (_, at) => sqlite.columnName(statement, at));
        rows.push(
          pluck ? column(statement, 0) : Object.fromEntries(names.map((name, at) => [name, column(statement, at)])),
        );
      }
      return rows;
    } finally {
      sqlite.reset(statement);
    }
  }

  #live(): Pointer {
    if (!this.#handle) throw new TypeError("The database connection is not open");
    return this.#handle;
  }

  #check(status: number): number {
    if (status === OK || status === ROW || status === DONE) return status;
    const error = new Error(sqlite.message<string>(this.#handle));
    throw Object.assign(error, { name: "SqliteError", code: `SQLITE_${CODES[status] ?? "ERROR"}` });
  }
}

function bind(statement: Pointer, at: number, value: unknown): number {
  if (value === null) return sqlite.bindNull(statement, at);
  if (typeof value === "number") return sqlite.bindNumber(statement, at, value);
  if (typeof value === "bigint") return sqlite.bindInteger(statement, at, value);
  const [call, bytes] = typeof value === "string" ? [sqlite.bindText, Buffer.from(value)] : [sqlite.bindBlob, value];
  if (!(bytes instanceof Uint8Array)) throw new TypeError(`SQLite cannot store ${typeof value} as parameter ${at}`);
  // An empty buffer has no address, and would be stored as NULL.
  return call(statement, at, bytes.length > 0 ? bytes : Buffer.alloc(1), bytes.length, TRANSIENT);
}

function column(statement: Pointer, at: number): unknown {
  const type = sqlite.columnType(statement, at);
  if (type === NULL) return null;
  if (type !== TEXT && type !== BLOB) return sqlite.columnNumber(statement, at);
  const address = sqlite.columnBytes<Pointer>(statement, at);
  const bytes = Buffer.allocUnsafe(sqlite.columnLength(statement, at));
  if (bytes.length > 0) sqlite.copy(bytes, address, bytes.length);
  return type === TEXT ? bytes.toString() : bytes;
}
