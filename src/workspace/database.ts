import { dirname } from "node:path";
import retry from "p-retry";
import { ensureFile, makeFolders } from "../os/durable.js";
import { type Database, openDatabase } from "../os/sqlite.js";
import { hasCode, StorageError, UnsupportedError } from "../errors.js";
import { StateError } from "../profile/errors.js";

const BUSY_LIMIT_MS = 30_000;

/** Each takes the schema from the version that is its index to the next. Add to the end; never edit one. */
export const MIGRATIONS: readonly string[] = [
  `CREATE TABLE workspace (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL,
    repos TEXT NOT NULL,
    setupScript TEXT,
    createdAt TEXT NOT NULL,
    updatedAt TEXT NOT NULL,
    snapshot TEXT
  ) STRICT`,
];

/** Runs `work` in one transaction on the migrated database. A damaged file is reported, and never replaced. */
export async function transact<Result>(
  file: string,
  work: (database: Database) => Result,
  migrations = MIGRATIONS,
): Promise<Result> {
  await makeFolders(dirname(file));
  // Scripts can hold secrets, and SQLite would make the file readable by all.
  ensureFile(file);

  const attempt = (): Result => {
    // SQLite's own wait would block the event loop, so a transaction that meets another is run again whole.
    const database = openDatabase(file, { timeout: 0 });
    try {
      database.exec("PRAGMA synchronous = EXTRA; BEGIN");
      migrate(database, file, migrations);
      const result = work(database);
      database.exec("COMMIT");
      return result;
    } finally {
      // This rolls back what was not committed.
      database.close();
    }
  };

  try {
    return await retry(attempt, {
      shouldRetry: ({ error }) => hasCode(error, "SQLITE_BUSY"),
      retries: Infinity,
      maxRetryTime: BUSY_LIMIT_MS,
      minTimeout: 5,
      maxTimeout: 100,
      randomize: true,
    });
  } catch (cause) {
    if (!(cause instanceof Error) || cause.name !== "SqliteError") throw cause;
    if (hasCode(cause, "SQLITE_CORRUPT", "SQLITE_NOTADB")) {
      const hint = "Restore it from a backup, or move it away to start with no Workspaces.";
      throw new StateError(`${file} is damaged: ${cause.message}`, hint, { cause });
    }
    throw new StorageError(`${file}: ${cause.message}`, "Check that file and try again.", { cause });
  }
}

function migrate(database: Database, file: string, migrations: readonly string[]): void {
  const version = database.prepare("PRAGMA user_version").pluck().get() as number;
  if (version === migrations.length) return;
  if (version > migrations.length) {
    throw new UnsupportedError(`${file} has schema ${version}, from a later msbsnap`, "Upgrade msbsnap.");
  }
  for (const migration of migrations.slice(version)) database.exec(migration);
  database.exec(`PRAGMA user_version = ${migrations.length}`);
}
