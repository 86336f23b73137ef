// What msb's index may still be owed. None of it is synced or needed: without it, `reindex` finds the same.
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as v from "valibot";
import { hasCode } from "../errors.js";
import { visibleIn } from "../os/folder.js";
import { type Lock, tryLock } from "../os/lock.js";
import { replaceFile } from "../os/staging.js";
import { parseVersioned } from "../json.js";
import { databasePath } from "../msb/database.js";
import type { Home } from "../msb/home.js";

const VERSION = 1;
const DebtSchema = v.object({ paths: v.array(v.string()) });
const MarkSchema = v.object({ table: v.string(), copies: v.array(v.string()) });

/** Paths whose rows may be wrong, in a file that is locked while a process sees to them. */
export interface Debt {
  /** Null if they cannot be read, so that any row may be wrong. */
  readonly paths: readonly string[] | null;
  /** One that is not paid stays for the next change. */
  close(paid: boolean): void;
}

/** Says which table has been given the whole store, and which copies wait there for another's row to go. */
export type Mark = v.InferOutput<typeof MarkSchema>;

/** Null on a full disk, where a removal must still work. */
export function recordDebt(home: Home, paths: readonly string[]): Debt | null {
  const path = join(debtsFolder(home), `${randomUUID()}.json`);
  let lock: Lock | null = null;
  try {
    lock = tryLock(path);
    if (lock) writeFileSync(path, JSON.stringify({ version: VERSION, paths }), { flag: "r+" });
    return lock && debtAt(path, lock, paths);
  } catch {
    if (lock) debtAt(path, lock, paths).close(true);
    return null;
  }
}

/** Takes over what other processes left. */
export function abandonedDebts(home: Home): Debt[] {
  return visibleIn(debtsFolder(home)).flatMap((path) => {
    const lock = existsSync(path) ? tryLock(path) : null;
    if (!lock) return [];
    // An empty one was never filled, so nothing was changed under it.
    const isEmpty = !statSync(path, { throwIfNoEntry: false })?.size;
    return debtAt(path, lock, isEmpty ? [] : (read(DebtSchema, path)?.paths ?? null));
  });
}

/** Differs once the database has been made anew, or msb has given the table another shape. */
export function tableIdentity(home: Home, shape: string): string {
  const { ino, birthtimeNs } = statSync(databasePath(home), { bigint: true });
  return `${shape}:${ino}:${birthtimeNs}`;
}

export function readMark(home: Home): Mark | null {
  return read(MarkSchema, markPath(home));
}

/** A full disk is no failure: the next change only has more to do. */
export function writeMark(home: Home, mark: Mark): Promise<void> {
  return replaceFile(markPath(home), `${JSON.stringify({ version: VERSION, ...mark })}\n`).catch((error: unknown) => {
    if (!hasCode(error, "ENOSPC", "EDQUOT")) throw error;
  });
}

/** Has the next change bring the whole table in step. */
export function dropMark(home: Home): void {
  rmSync(markPath(home), { force: true });
}

function debtAt(path: string, lock: Lock, paths: Debt["paths"]): Debt {
  return {
    paths,
    close(paid) {
      try {
        if (paid) rmSync(path, { force: true });
      } finally {
        lock.release();
      }
    },
  };
}

function read<Schema extends v.GenericSchema>(schema: Schema, path: string): v.InferOutput<Schema> | null {
  try {
    return parseVersioned(schema, readFileSync(path), VERSION, path);
  } catch {
    return null;
  }
}

function debtsFolder(home: Home): string {
  return join(home.state, "msb-index", "owed");
}

function markPath(home: Home): string {
  return join(home.state, "msb-index", "in-step.json");
}
