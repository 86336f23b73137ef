// Keeps msb's `snapshot_index` in step with the folders. It is what `msb snapshot ls` shows, and what holds an image
// against `msb image prune`. A row is written before its snapshot arrives and deleted after it has gone, so a crash
// leaves at worst a row too many, which the next change takes out. No failure here fails the change itself.
import { existsSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { sparedImages } from "../image/keep.js";
import { databasePath, queryMsb } from "../msb/database.js";
import type { Home } from "../msb/home.js";
import { type Change, columnTime, readEntry, type Reading } from "../msb/snapshot-index/rows.js";
import type { Outcome, Request, Unwritten } from "../msb/snapshot-index/table.js";
import { write } from "../msb/snapshot-index/writer.js";
import { entriesOf } from "../os/folder.js";
import { paced } from "../pacer.js";
import { abandonedDebts, type Debt, dropMark, readMark, recordDebt, tableIdentity, writeMark } from "./msb-backlog.js";
import { keepImages, releaseImages } from "./msb-images.js";
import { keepingIndex, loadCatalog } from "./refresh.js";

export type { Change };

const PATIENCE_MS = 5000;
const MAX_ROUNDS = 5;
/** So that a whole store does not keep msb waiting. */
const ROWS_AT_ONCE = 2000;

/** Runs `work`, which makes the changes, and keeps our own index too. `notes` say what is left for the user to do. */
export function inStepWithMsb<Result>(
  home: Home,
  changes: readonly Change[],
  work: () => Promise<Result>,
): Promise<{ result: Result; notes: string[] }> {
  const paths = changes.map(({ path }) => path);
  return keepingIndex(home, paths, async () => {
    const debt = existsSync(databasePath(home)) ? recordDebt(home, paths) : null;
    const update = new IndexUpdate(home);
    await update.reserve(changes.filter(({ from }) => from !== undefined));
    const result = await work().catch(async (error: unknown) => {
      await update.catchUp(paths, debt);
      throw error;
    });
    return { result, notes: await update.catchUp(paths, debt) };
  });
}

/** Brings the whole table in step, and puts back the files that msb has pruned from spared images. */
export function reindexMsb(home: Home): Promise<string[]> {
  return new IndexUpdate(home).catchUp(null, null);
}

/** An empty folder outside the store may be where a drive is mounted at other times. */
export function isGone(home: Home, path: string): boolean {
  if (existsSync(path)) return false;
  const stores = existsSync(home.snapshots) ? [home.snapshots, realpathSync.native(home.snapshots)] : [];
  return stores.some((store) => path.startsWith(`${store}/`)) || quietly(() => entriesOf(dirname(path))).length > 0;
}

/** One command's dealings with the table. */
class IndexUpdate {
  readonly #notes = new Set<string>();
  /** A command waits for a busy msb only once. */
  #patienceMs = PATIENCE_MS;

  constructor(private readonly home: Home) {}

  async reserve(arriving: readonly Change[]): Promise<void> {
    if (arriving.length > 0 && existsSync(databasePath(this.home)))
      await this.#send("reserve", await readAll(arriving));
  }

  /** Settles `paths`, or all if they are null, and whatever was still owed. Gives the notes. */
  async catchUp(paths: readonly string[] | null, own: Debt | null): Promise<string[]> {
    const debts = own ? [own] : [];
    let outcome: Outcome;
    try {
      debts.push(...abandonedDebts(this.home));
      const lists = [paths, ...debts.map((debt) => debt.paths)];
      outcome = await this.#settleOwed(lists.includes(null) ? null : (lists as string[][]).flat());
      const isBusy = "reason" in outcome && outcome.reason === "busy";
      // It may be long until any other table can be written, and debts would pile up.
      if ("reason" in outcome && !(isBusy && own)) dropMark(this.home);
      while (debts.length > 0) debts.pop()?.close(!isBusy);
    } catch (error) {
      outcome = { reason: "failed", detail: (error as Error).message };
      for (const debt of debts) debt.close(false);
    }
    return [...this.#notes, ...("reason" in outcome ? notesOn(outcome) : [])];
  }

  async #settleOwed(paths: readonly string[] | null): Promise<Outcome> {
    const { home } = this;
    const mark = readMark(home);
    let outcome = await this.#settle([...(paths ?? []), ...(mark?.copies ?? [])]);
    if ("reason" in outcome) {
      if (!paths) await this.#keepImages(await readAll((await loadCatalog(home, "read")).all), outcome);
      return outcome;
    }
    const table = tableIdentity(home, outcome.shape);
    const isWhole = paths && mark?.table === table;
    if (!isWhole) outcome = await this.#settle(await everyPath(home));
    if ("reason" in outcome) return outcome;
    await releaseImages(home, outcome);
    if (isWhole && isDeepStrictEqual(mark.copies, outcome.copies)) return outcome;
    // With those that another process has added meanwhile.
    const added = readMark(home)?.copies.filter((path) => !mark?.copies.includes(path)) ?? [];
    await writeMark(home, { table, copies: [...new Set([...outcome.copies, ...added])] });
    return outcome;
  }

  async #settle(paths: readonly string[]): Promise<Outcome> {
    const left = [...new Set(paths)].map((path) => ({ path }));
    const copies: string[] = [];
    for (;;) {
      const outcome = await this.#settleBatch(left.splice(0, ROWS_AT_ONCE));
      if ("reason" in outcome) return outcome;
      copies.push(...outcome.copies);
      if (left.length === 0) return { ...outcome, copies };
    }
  }

  /** No lock keeps msb or another process from the folders, so they are read again after each write. */
  async #settleBatch(changes: readonly Change[]): Promise<Outcome> {
    let readings = await readAll(changes);
    for (let round = 1; ; round++) {
      const outcome = await this.#send("settle", readings);
      await this.#keepImages(readings, outcome);
      if ("reason" in outcome || round === MAX_ROUNDS) return outcome;
      const written = readings;
      readings = await readAll(changes);
      if (isDeepStrictEqual(readings, written)) return outcome;
    }
  }

  async #send(step: Request["step"], readings: readonly Reading[]): Promise<Outcome> {
    const { home } = this;
    const database = databasePath(home);
    if (!existsSync(database)) return { reason: "absent" };
    const named = [...readings.flatMap(({ image }) => image ?? []), ...quietly(() => sparedImages(home))];
    const images = [...new Set(named.map((image) => image.manifestDigest))];
    const [entries, now] = [readings.map(({ entry }) => entry), columnTime(new Date().toISOString())];
    const outcome = await write({ database, store: home.snapshots, step, entries, images, now }, this.#patienceMs);
    if ("reason" in outcome && outcome.reason === "busy") this.#patienceMs = 0;
    return outcome;
  }

  async #keepImages(readings: readonly Reading[], outcome: Outcome): Promise<void> {
    const images = readings.flatMap(({ image }) => image ?? []);
    for (const note of await keepImages(this.home, images, outcome)) this.#notes.add(note);
  }
}

/** Of each row whose snapshot is gone, and of each snapshot. */
async function everyPath(home: Home): Promise<string[]> {
  const { all } = await loadCatalog(home, "read");
  // A relative path means nothing without the folder that msb ran in.
  const select = "SELECT artifact_path FROM snapshot_index WHERE artifact_path LIKE '/%'";
  const indexed = queryMsb(home, (database) => database.prepare<[], string>(select).pluck().all()) ?? [];
  return [...indexed.filter((path) => isGone(home, path)), ...all.map(({ path }) => path)];
}

/** A folder that cannot be read keeps its row. */
async function readAll(changes: readonly Change[]): Promise<Reading[]> {
  const readings: Reading[] = [];
  await paced(changes, (change) => readings.push(...quietly(() => [readEntry(change) ?? []].flat())));
  return readings;
}

function quietly<Item>(read: () => Item[]): Item[] {
  try {
    return read();
  } catch {
    return [];
  }
}

function notesOn({ reason, detail }: Unwritten): string[] {
  if (reason === "absent") return [];
  if (reason === "unknown")
    return ["msb's index has a form that this msbsnap does not know, and was left alone: run `msb snapshot reindex`"];
  const cause = reason === "busy" ? "msb kept its database busy" : detail;
  return [`msb's index was not updated (${cause}): run \`msbsnap reindex\``];
}
