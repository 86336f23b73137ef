// Keeps msb's `snapshot_index` in step with the folders. It is what `msb snapshot ls` shows, and what holds an image
// against `msb image prune`. A row is written before its snapshot arrives and deleted after it has gone, so a crash
// leaves at worst a row too many, which the next change takes out. No failure here fails the change itself.
import { existsSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { hasCode } from "../errors.js";
import { pinImage, releaseImage, restoreImage, sparedImages, spareImage } from "../image/keep.js";
import { databasePath, queryMsb } from "../msb/database.js";
import type { Home } from "../msb/home.js";
import { columnTime, readEntry, type Reading } from "../msb/snapshot-index/rows.js";
import type { Request, Unwritten, Written } from "../msb/snapshot-index/table.js";
import { write } from "../msb/snapshot-index/writer.js";
import { entriesOf } from "../os/folder.js";
import { paced } from "../pacer.js";
import { abandonedDebts, type Debt, dropMark, readMark, recordDebt, tableIdentity, writeMark } from "./msb-backlog.js";
import { loadCatalog } from "./refresh.js";

/** A snapshot's folder that may come, go or change. */
export interface Change {
  readonly path: string;
  /** For one that arrives: where it is until then. */
  readonly from?: string;
}

/** `early`: there is no table yet, and an image has come that it will have to hold. */
type Failure = Unwritten | { readonly reason: "early"; readonly detail?: undefined };
type Outcome = Written | Failure;

/** As long as msb itself waits for its database. */
const PATIENCE_MS = 5000;
const MAX_ROUNDS = 5;
/** So that a whole store does not keep msb waiting. */
const ROWS_AT_ONCE = 2000;

/** Runs `work`, which makes the changes. `notes` say what is left for the user to do. */
export async function inStepWithMsb<Result>(
  home: Home,
  changes: readonly Change[],
  work: () => Promise<Result>,
): Promise<{ result: Result; notes: string[] }> {
  const paths = changes.map(({ path }) => path);
  const debt = existsSync(databasePath(home)) ? recordDebt(home, paths) : null;
  const arriving = changes.flatMap(({ path, from }) => (from && tryReading(path, from)) || []);
  const reserved = arriving.length > 0 ? await send(home, "reserve", arriving, PATIENCE_MS) : null;
  const patienceMs = reserved && "reason" in reserved && reserved.reason === "busy" ? 0 : PATIENCE_MS;
  const result = await work().catch(async (error: unknown) => {
    await catchUp(home, paths, debt, patienceMs);
    throw error;
  });
  return { result, notes: await catchUp(home, paths, debt, patienceMs) };
}

/** Brings the whole table in step, and puts back the files that msb has pruned from spared images. */
export function reindexMsb(home: Home): Promise<string[]> {
  return catchUp(home, null, null, PATIENCE_MS);
}

/** Settles `paths`, or all if they are null, and whatever was still owed. Gives the notes. */
async function catchUp(
  home: Home,
  paths: readonly string[] | null,
  own: Debt | null,
  patienceMs: number,
): Promise<string[]> {
  const debts = own ? [own] : [];
  let outcome: Outcome;
  try {
    debts.push(...abandonedDebts(home));
    const lists = [paths, ...debts.map((debt) => debt.paths)];
    outcome = await settleOwed(home, lists.includes(null) ? null : (lists as string[][]).flat(), patienceMs);
    // It may be long until such a table can be written, and debts would pile up.
    if ("reason" in outcome && (outcome.reason !== "busy" || !own)) dropMark(home);
    const paid = !("reason" in outcome) || outcome.reason !== "busy";
    while (debts.length > 0) debts.pop()?.close(paid);
  } catch (error) {
    outcome = { reason: "failed", detail: (error as Error).message };
    for (const debt of debts) debt.close(false);
  }
  return "reason" in outcome ? notesOn(outcome) : [];
}

async function settleOwed(home: Home, paths: readonly string[] | null, patienceMs: number): Promise<Outcome> {
  const mark = readMark(home);
  let outcome = await settle(home, [...(paths ?? []), ...(mark?.copies ?? [])], patienceMs);
  if ("reason" in outcome) {
    if (!paths) await keepImages(home, await readAll(await everyPath(home, false)), outcome);
    return outcome;
  }
  const table = tableIdentity(home, outcome.shape);
  const isWhole = paths && mark?.table === table;
  if (!isWhole) outcome = await settle(home, await everyPath(home, true), patienceMs);
  if ("reason" in outcome) return outcome;
  await releaseImages(home, outcome);
  if (isWhole && isDeepStrictEqual(mark.copies, outcome.copies)) return outcome;
  // With those that another process has added meanwhile.
  const added = readMark(home)?.copies.filter((path) => !mark?.copies.includes(path)) ?? [];
  await writeMark(home, { table, copies: [...new Set([...outcome.copies, ...added])] }).catch(ignoreFullDisk);
  return outcome;
}

/** No lock keeps msb or another process from the folders, so they are read again after each write. */
async function settle(home: Home, paths: readonly string[], patienceMs: number): Promise<Outcome> {
  const unique = [...new Set(paths)];
  const copies: string[] = [];
  for (let at = 0; ; at += ROWS_AT_ONCE) {
    const some = unique.slice(at, at + ROWS_AT_ONCE);
    let readings = await readAll(some);
    for (let round = 1; ; round++) {
      const outcome = await send(home, "settle", readings, patienceMs);
      if ("reason" in outcome) return outcome;
      const written = readings;
      readings = await readAll(some);
      if (round < MAX_ROUNDS && !isDeepStrictEqual(readings, written)) continue;
      copies.push(...outcome.copies);
      if (at + ROWS_AT_ONCE >= unique.length) return { ...outcome, copies };
      break;
    }
  }
}

async function send(home: Home, step: Request["step"], readings: Reading[], patienceMs: number): Promise<Outcome> {
  const database = databasePath(home);
  let outcome: Outcome = { reason: "absent" };
  if (existsSync(database)) {
    const named = [...readings.flatMap(({ image }) => image ?? []), ...quietly(() => sparedImages(home), [])];
    const images = [...new Set(named.map((image) => image.manifestDigest))];
    const [entries, now] = [readings.map(({ entry }) => entry), columnTime(new Date().toISOString())];
    outcome = await write({ database, store: home.snapshots, step, entries, images, now }, patienceMs);
  }
  const isNewlySpared = step === "settle" && (await keepImages(home, readings, outcome));
  // Said once for each image, since many homes never see msb.
  return isNewlySpared && "reason" in outcome && outcome.reason === "absent" ? { reason: "early" } : outcome;
}

/** True if one is spared that was not before. A cache that is read-only, or has no hard links, is left as it is. */
async function keepImages(home: Home, readings: readonly Reading[], outcome: Outcome): Promise<boolean> {
  let isAnyNew = false;
  const ids = new Map(
    readings.flatMap(({ image }) => (image ? [[`${image.ref} ${image.manifestDigest}`, image]] : [])),
  );
  for (const id of ids.values()) {
    const image = await pinImage(home, id).catch(() => null);
    const isProtected = !("reason" in outcome) && outcome.images[id.manifestDigest] === "protected";
    if (image && !isProtected && (await spareImage(home, image).catch(() => false))) isAnyNew = true;
  }
  return isAnyNew;
}

/** Only for a table that is in step, since only that tells which images are needed. */
async function releaseImages(home: Home, { images }: Written): Promise<void> {
  for (const image of sparedImages(home)) {
    const standing = images[image.manifestDigest];
    if (standing !== "unneeded") await restoreImage(home, image);
    if (standing === "unneeded" || standing === "protected") releaseImage(home, image);
  }
}

/** Every snapshot, and with `rows` every row whose snapshot is gone. */
async function everyPath(home: Home, rows: boolean): Promise<string[]> {
  const { all } = await loadCatalog(home, "read");
  return [...(rows ? indexedPaths(home) : []).filter((path) => isGone(home, path)), ...all.map(({ path }) => path)];
}

/** An empty folder outside the store may be where a drive is mounted at other times. */
export function isGone(home: Home, path: string): boolean {
  if (existsSync(path)) return false;
  const stores = existsSync(home.snapshots) ? [home.snapshots, realpathSync.native(home.snapshots)] : [];
  return stores.some((store) => path.startsWith(`${store}/`)) || quietly(() => entriesOf(dirname(path)), []).length > 0;
}

/** A relative path means nothing without the folder that msb ran in. */
function indexedPaths(home: Home): string[] {
  const select = "SELECT artifact_path FROM snapshot_index WHERE artifact_path LIKE '/%'";
  return queryMsb(home, (database) => database.prepare<[], string>(select).pluck().all()) ?? [];
}

async function readAll(paths: readonly string[]): Promise<Reading[]> {
  const readings: Reading[] = [];
  await paced(paths, (path) => {
    const reading = tryReading(path);
    if (reading) readings.push(reading);
  });
  return readings;
}

/** A folder that cannot be read keeps its row. */
function tryReading(path: string, from?: string): Reading | null {
  return quietly(() => readEntry(path, from), null);
}

function quietly<Value>(read: () => Value, otherwise: Value): Value {
  try {
    return read();
  } catch {
    return otherwise;
  }
}

function ignoreFullDisk(error: unknown): void {
  if (!hasCode(error, "ENOSPC", "EDQUOT")) throw error;
}

function notesOn({ reason, detail }: Failure): string[] {
  if (reason === "absent") return [];
  if (reason === "early")
    return ["msb has not run in this home yet: once it has, run `msbsnap reindex` to enter the snapshots in its index"];
  if (reason === "unknown")
    return ["msb's index has a form that this msbsnap does not know, and was left alone: run `msb snapshot reindex`"];
  const cause = reason === "busy" ? "msb kept its database busy" : detail;
  return [`msb's index was not updated (${cause}): run \`msbsnap reindex\``];
}
