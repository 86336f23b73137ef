// One transaction on msb's `snapshot_index`. Every step goes by one of the table's indexes, so its size does not count.
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { type Database, openDatabase, type Statement } from "../../os/sqlite.js";
import { type Shape, shapeOf } from "./shape.js";

export interface Row {
  readonly [column: string]: string | number | null;
}

export interface Entry {
  /** The folder's path, in each spelling that a row may have. */
  readonly paths: readonly string[];
  /** Null if no snapshot is there. */
  readonly rows: Readonly<Record<Shape, Row>> | null;
}

export interface Request {
  readonly database: string;
  /** The home's snapshots folder. */
  readonly store: string;
  /** `reserve` only adds, for snapshots that are about to arrive. `settle` makes the table agree with the entries. */
  readonly step: "reserve" | "settle";
  readonly entries: readonly Entry[];
  /** The manifest digests to report on. */
  readonly images: readonly string[];
  readonly now: string;
}

/** `msb image prune` spares an image's layers only if a row needs the image and msb has a record of the image itself. */
export type ImageStanding = "unneeded" | "unrecorded" | "protected";

export interface Written {
  readonly shape: Shape;
  /** Snapshots that have no row because a copy has it: msb 0.6 keeps one for each digest. */
  readonly copies: readonly string[];
  readonly images: Readonly<Record<string, ImageStanding>>;
}

export interface Unwritten {
  readonly reason: "absent" | "unknown" | "busy" | "failed";
  readonly detail?: string;
}

export type Outcome = Written | Unwritten;

/** Never waits, and never throws. Only for a process in which no other SQLite can have the database open. */
export function writeTable(request: Request): Outcome {
  let database: Database | undefined;
  try {
    database = openDatabase(request.database, { timeout: 0, fileMustExist: true });
    database.exec("PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
    const shape = shapeOf(database);
    if (shape === "absent" || shape === "unknown") return { reason: shape };
    const written = new Transaction(database, shape, request).run();
    database.exec("COMMIT");
    return written;
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    return String(code).startsWith("SQLITE_BUSY") ? { reason: "busy" } : { reason: "failed", detail: message };
  } finally {
    database?.close();
  }
}

class Transaction {
  readonly #statements = new Map<string, Statement<unknown[], Row>>();
  /** The column that a child's `parent_digest` names. */
  readonly #identity: string;
  readonly #key: string;
  /** The identities whose children have to be counted again. */
  readonly #recount = new Set<unknown>();
  readonly #copies: string[] = [];

  constructor(
    private readonly database: Database,
    private readonly shape: Shape,
    private readonly request: Request,
  ) {
    [this.#identity, this.#key] = shape === "0.6" ? ["digest", "digest"] : ["snapshot_id", "artifact_path"];
  }

  run(): Written {
    const { step, entries, images } = this.request;
    // All that goes comes first, since it may hold a name or a digest that another is to take.
    const wanted = entries.map((entry) => (step === "settle" ? this.#clear(entry) : entry.rows?.[this.shape]));
    for (const row of wanted) {
      if (row && step === "reserve") this.#reserve(row);
      else if (row) this.#put(row);
    }
    const count = `(SELECT count(DISTINCT coalesce(${this.#identity}, digest)) FROM snapshot_index WHERE parent_digest = :id)`;
    const recount = `UPDATE snapshot_index SET child_count = ${count} WHERE ${this.#identity} = :id AND child_count <> ${count}`;
    for (const id of this.#recount) if (id !== null) this.#sql(recount).run({ id });
    const standings = images.map((digest) => [digest, this.#standingOf(digest)] as const);
    return { shape: this.shape, copies: this.#copies, images: Object.fromEntries(standings) };
  }

  /** Deletes the folder's rows that are wrong. Gives the right one if that is still to be written. */
  #clear({ paths, rows }: Entry): Row | null {
    const wanted = rows?.[this.shape] ?? null;
    const spellings = [...new Set(paths)];
    const found = [...spellings, ...spellings.map(placeholderOf)].flatMap((path) => this.#rowsAt(path));
    const isRight = (row: Row): boolean =>
      wanted !== null && Object.keys(wanted).every((key) => row[key] === wanted[key]);
    for (const row of found) {
      if (isRight(row)) this.#recount.add(row[this.#identity]);
      else this.#delete(row);
    }
    return found.some(isRight) ? null : wanted;
  }

  #rowsAt(path: string): Row[] {
    // The table of 0.6 has no index on paths, but a row is named for its folder.
    return this.shape === "0.6"
      ? this.#select("name IN (?, ?) AND artifact_path = ?", basename(path), path, path)
      : this.#select("artifact_path = ?", path);
  }

  /** Where its place is still taken, a placeholder keeps its image until it has arrived. */
  #reserve(row: Row): void {
    if (this.#insert(row) || this.#standingOf(row.image_manifest_digest as string) !== "unneeded") return;
    const path = placeholderOf(row.artifact_path as string);
    this.#insert({ ...row, name: path, artifact_path: path });
  }

  #put(row: Row): void {
    if (this.shape === "0.7") {
      for (const old of this.#select("group_path = ? AND name = ?", row.group_path, row.name)) this.#delete(old);
      return void this.#insert(row);
    }
    for (const old of this.#select("digest = ? OR name = ?", row.digest, row.name))
      if (!existsSync(old.artifact_path as string)) this.#delete(old);
    const [copy] = this.#select("digest = ?", row.digest);
    if (copy) return void (copy.artifact_path !== row.artifact_path && this.#copies.push(row.artifact_path as string));

    // Names are unique, and msb would drop the other snapshot's row, and with it the hold on its image. Here one of the
    // two goes by its path, which msb takes wherever it takes a name. It is never the one in the store.
    const [namesake] = this.#select("name = ?", row.name);
    const yields = namesake && dirname(namesake.artifact_path as string) === this.request.store;
    if (namesake && !yields) this.#sql("UPDATE snapshot_index SET name = artifact_path WHERE name = ?").run(row.name);
    this.#insert(yields ? { ...row, name: row.artifact_path as string } : row);
  }

  #insert(columns: Row): boolean {
    const row: Row = { ...columns, indexed_at: this.request.now };
    const names = Object.keys(row);
    const values = names.map((name) => `:${name}`);
    this.#recount.add(row[this.#identity]).add(row.parent_digest);
    return this.#sql(`INSERT OR IGNORE INTO snapshot_index (${names}) VALUES (${values})`).run(row).changes > 0;
  }

  #delete(row: Row): void {
    this.#recount.add(row.parent_digest);
    this.#sql(`DELETE FROM snapshot_index WHERE ${this.#key} = ?`).run(row[this.#key]);
  }

  #standingOf(digest: string): ImageStanding {
    if (this.#select("image_manifest_digest = ? LIMIT 1", digest).length === 0) return "unneeded";
    const hasRecords = this.#sql("SELECT 1 FROM pragma_table_info('manifest') WHERE name = 'digest'").get();
    return hasRecords && this.#sql("SELECT 1 FROM manifest WHERE digest = ?").get(digest) ? "protected" : "unrecorded";
  }

  #select(where: string, ...values: unknown[]): Row[] {
    return this.#sql(`SELECT * FROM snapshot_index WHERE ${where}`).all(...values);
  }

  #sql(text: string): Statement<unknown[], Row> {
    if (!this.#statements.has(text)) this.#statements.set(text, this.database.prepare<unknown[], Row>(text));
    return this.#statements.get(text) as Statement<unknown[], Row>;
  }
}

/** A path at which no snapshot ever is. */
function placeholderOf(path: string): string {
  return join(dirname(path), `.arriving-${basename(path)}`);
}
