// What shows, without reading a crowded store, that its index lacks no snapshot:
// - Whoever adds, removes or renames a folder in the store changes the stamp of the store's own folder.
// - What msb does inside a group, or outside the store, adds a row at the end of its `snapshot_index`.
// - msbsnap changes that stamp before any change of its own, and saves the new one only together with the new rows.
// - What neither covers is read on every lookup: links, places outside, and folders that were not whole.
// A file put by hand into a folder that was whole shows only in a full scan, which `list`, `tree` and `prune` make.
import type { Home } from "../msb/home.js";
import { queryMsb } from "../msb/database.js";
import { tryLock } from "../os/lock.js";
import { folderStamp, isFollowed } from "../os/own-changes.js";
import { workFolderIn } from "../os/staging.js";
import type { Rows } from "./table.js";

const KEY = "evidence 1";
/** So many of msb's rows may come or go between two changes of ours. */
const LAST_ROWS = 64;

export interface Marks {
  readonly folder: string;
  readonly stamp: string;
  /** The last rows of msb's index, newest first. */
  readonly msbRows: readonly MsbRow[];
}

export interface Evidence extends Marks {
  /** New with each write, so that of two writers that began from one state only the first counts. */
  readonly serial: string;
  /** The folders to read on every lookup. */
  readonly unvouched: readonly string[];
}

interface MsbRow {
  readonly id: string;
  readonly path: string;
}

const lockedHere = new Set<string>();

/** Only a crowded store has a folder for unfinished work. */
export function isCrowded(home: Home): boolean {
  return workFolderIn(home.snapshots) !== home.snapshots;
}

/** Null if they cannot be had. */
export function takeMarks(home: Home): Marks | null {
  try {
    const stamp = folderStamp(home.snapshots);
    return stamp === null ? null : { folder: home.snapshots, stamp, msbRows: lastRowsOfMsb(home) };
  } catch {
    return null;
  }
}

/** For a scan to save. Marks from the middle of a change would vouch for a scan that missed the rest of it. */
export function marksAtRest(home: Home): Marks | null | "changing" {
  if (lockedHere.has(home.root)) return isFollowed(home.snapshots) ? "changing" : takeMarks(home);
  const lock = tryLock(home.root, { folder: true });
  if (!lock) return "changing";
  const marks = takeMarks(home);
  lock.release();
  return marks;
}

/** Runs `work`, for which the store's lock has been taken. */
export async function asLockHolder<Result>(home: Home, work: () => Promise<Result>): Promise<Result> {
  lockedHere.add(home.root);
  try {
    return await work();
  } finally {
    lockedHere.delete(home.root);
  }
}

/** The paths that msb has entered since `saved`. Null if the marks show that anything else may have happened. */
export function addedSince(saved: Marks, now: Marks | null): string[] | null {
  if (now?.folder !== saved.folder || now.stamp !== saved.stamp) return null;
  const known = new Set(saved.msbRows.map(({ id, path }) => id + path));
  // A new row lies after any that has been there all along.
  const firstKnown = now.msbRows.findIndex(({ id, path }) => known.has(id + path));
  const added = firstKnown < 0 ? now.msbRows : now.msbRows.slice(0, firstKnown);
  if (added.length === LAST_ROWS) return null;
  return added.flatMap(({ path }) => (path.startsWith("/") ? path : []));
}

export function readEvidence(rows: Rows): Evidence | undefined {
  return rows.get<Evidence>(KEY);
}

export function writeEvidence(rows: Rows, evidence: Omit<Evidence, "serial"> | null): void {
  rows.put(KEY, evidence && { ...evidence, serial: `${Date.now()}:${Math.random()}` });
}

function lastRowsOfMsb(home: Home): MsbRow[] {
  const select = `SELECT rowid || ' ' || indexed_at AS id, artifact_path AS path FROM snapshot_index
    ORDER BY rowid DESC LIMIT ${LAST_ROWS}`;
  return queryMsb(home, (database) => database.prepare<[], MsbRow>(select).all()) ?? [];
}
