import { createRequire } from "node:module";
import { openThroughLibrary } from "./libsqlite.js";

/** Parameters are values for `?`, or one object for `:name`. */
export interface Statement<Parameters extends unknown[], Row> {
  run(...parameters: Parameters): { changes: number };
  get(...parameters: Parameters): Row | undefined;
  all(...parameters: Parameters): Row[];
  /** Gives each row's first column in place of the row. */
  pluck(): Statement<Parameters, Row>;
}

/** Its errors have the name `SqliteError` and a code such as `SQLITE_BUSY`. */
export interface Database {
  prepare<Parameters extends unknown[] | object = unknown[], Row = unknown>(
    sql: string,
  ): Statement<Parameters extends unknown[] ? Parameters : [Parameters], Row>;
  exec(sql: string): Database;
  close(): void;
}

export interface OpenOptions {
  readonly readonly?: boolean;
  readonly fileMustExist?: boolean;
  /** How long to wait for another connection's lock, in milliseconds. */
  readonly timeout?: number;
}

type Open = (source: string | Buffer, options: Required<OpenOptions>) => Database;

let open: Open | undefined;

/** Opens a file, or a copy of a database's bytes. SQLite is loaded on first use: opening a snapshot by name needs none. */
export function openDatabase(
  source: string | Buffer,
  { readonly = false, fileMustExist = false, timeout = 5000 }: OpenOptions = {},
): Database {
  open ??= loadBetterSqlite() ?? openThroughLibrary;
  return open(source, { readonly, fileMustExist, timeout });
}

/** Null where the installed release has no binary that runs here. */
function loadBetterSqlite(): Open | null {
  const require = createRequire(import.meta.filename);
  try {
    // Release 13 needs Node-API 10, which came with Node 22.14. An older Node dies of a signal as it loads the binary.
    if (Number(process.versions.napi) < 10 && !require("better-sqlite3/package.json").version.startsWith("12."))
      return null;
    const Sqlite: new (...args: Partial<Parameters<Open>>) => Database = require("better-sqlite3");
    // The binary is loaded with the first database.
    new Sqlite(":memory:").close();
    return (source, options) => new Sqlite(source, options);
  } catch {
    return null;
  }
}
