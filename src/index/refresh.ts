// The two ways in which the index is brought up to date: by a scan of every folder, and by a change of our own.
import { existsSync, utimesSync } from "node:fs";
import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { isCurrent, type StoredSnapshot } from "../artifact/directory.js";
import { groupOf } from "../artifact/group.js";
import { databaseStamp } from "../msb/database.js";
import type { Home } from "../msb/home.js";
import { syncFolder } from "../os/durable.js";
import { entriesOf, isVisible } from "../os/folder.js";
import { following, ownChange } from "../os/own-changes.js";
import { makeWorkFolder, WORK_FOLDER } from "../os/staging.js";
import { statOf } from "../os/stamp.js";
import { paced } from "../pacer.js";
import { Catalog } from "./catalog.js";
import { addedSince, isCrowded, marksAtRest, readEvidence, takeMarks, writeEvidence } from "./evidence.js";
import { fileAll, refile, type RowChange } from "./keys.js";
import { canonicalPath, isInStore, pathsKnownToMsb, rememberedPaths } from "./outside.js";
import { snapshotsAt, withoutText } from "./survey.js";
import { tableOf } from "./table.js";

/** What was last read from msb's database. */
interface FromMsb {
  readonly stamp: string;
  readonly paths: readonly string[];
}

/** `read` writes nothing, `update` saves what has changed, and `rebuild` trusts nothing that was saved. */
export type Refresh = "read" | "update" | "rebuild";

/** Fewer changed rows are quicker to read again from their folders than to commit. */
const CHANGES_WORTH_SAVING = 16;
/** A store with fewer folders is always scanned: that takes no longer than keeping evidence. */
const CROWD = 256;
const FROM_MSB = "from msb";

let remembered: ReadonlyMap<string, StoredSnapshot> = new Map();

/** Every snapshot as it is on disk now. A saved row is used only while the files that it came from are unchanged. */
export async function loadCatalog(home: Home, refresh: Refresh = "update"): Promise<Catalog> {
  const table = tableOf(home);
  if (refresh === "rebuild") {
    table.clear();
    remembered = new Map();
  }
  const before = table.read((rows) => ({ evidence: readEvidence(rows), fromMsb: rows.get<FromMsb>(FROM_MSB) }));
  const saved = await table.readAll<StoredSnapshot>();
  const wasCrowded = isCrowded(home);
  const marks = wasCrowded && refresh !== "read" ? marksAtRest(home) : null;
  const entries = entriesOf(home.snapshots).filter(isVisible);
  if (refresh !== "read" && entries.length >= CROWD && !wasCrowded && makeWorkFolder(home.snapshots))
    return loadCatalog(home, refresh);

  const [sound, snapshots, unvouched] = [new Map<string, StoredSnapshot>(), [] as StoredSnapshot[], new Set<string>()];
  const recall = (folder: string): StoredSnapshot | null => {
    const known = remembered.get(folder) ?? saved.get(folder);
    return known && isCurrent(known) ? known : withoutText(folder);
  };
  const visit = (folder: string): void => {
    for (const stored of snapshotsAt(folder, recall)) {
      if (stored) snapshots.push(stored);
      if (stored && !stored.fault) sound.set(stored.path, stored);
      else unvouched.add(folder);
    }
  };
  await paced(entries, (entry) => {
    const folder = `${home.snapshots}/${entry.name}`;
    if (!entry.isDirectory()) unvouched.add(folder);
    visit(folder);
  });

  const stamp = databaseStamp(home);
  const fromMsb = before?.fromMsb?.stamp === stamp ? before.fromMsb : { stamp, paths: pathsKnownToMsb(home) };
  await paced([...rememberedPaths(home), ...fromMsb.paths], (given) => {
    const folder = canonicalPath(home, given);
    if (unvouched.has(folder) || isInStore(home, folder)) return;
    unvouched.add(folder);
    visit(folder);
  });
  remembered = sound;
  if (refresh === "read" || marks === "changing") return new Catalog(snapshots);

  const changes: RowChange[] = [...sound].filter(([path, row]) => saved.get(path)?.stamp !== row.stamp);
  for (const path of saved.keys()) if (!sound.has(path)) changes.push([path, null]);
  const evidence = marks && entries.length >= CROWD ? { ...marks, unvouched: [...unvouched] } : null;
  const { serial, ...known } = before?.evidence ?? { serial: undefined };
  const isNews = evidence
    ? changes.length > 0 || !isDeepStrictEqual(evidence, known)
    : changes.length >= (saved.size === 0 || serial ? 1 : CHANGES_WORTH_SAVING);
  if (isNews) {
    await table.write(async (rows) => {
      const current = readEvidence(rows);
      if (current && current.serial !== serial) return;
      if (!evidence) await paced(changes, ([path, row]) => rows.put(path, row));
      // Without evidence, the keys were not kept up.
      else await (current && saved.size > 0 ? refile(rows, changes) : fileAll(rows, sound.values()));
      rows.put(FROM_MSB, fromMsb);
      writeEvidence(rows, evidence);
    });
  }
  return new Catalog(snapshots);
}

/** Runs `work`, which may change the snapshots at `paths`, and spares the next command a scan. The caller holds the store's lock. */
export async function keepingIndex<Result>(
  home: Home,
  paths: readonly string[],
  work: () => Promise<Result>,
): Promise<Result> {
  const workFolder = `${home.snapshots}/${WORK_FOLDER}`;
  if (!existsSync(workFolder)) return work();
  const table = tableOf(home);
  const saved = table.read(readEvidence);
  const { result, stamp } = await following(home.snapshots, saved?.stamp ?? null, async () => {
    // From here on the evidence is void, however this process ends.
    await ownChange(workFolder, () => utimesSync(home.snapshots, new Date(), new Date())).catch(() => table.clear());
    // The rename that adds a member syncs only its group.
    if (paths.some((path) => groupOf(path) && !statOf(path))) await syncFolder(home.snapshots);
    return work();
  });

  const marks = stamp === null ? null : takeMarks(home);
  const added = saved && stamp !== null ? addedSince({ ...saved, stamp }, marks) : null;
  if (!saved || !marks || !added) return result;
  await table.write(async (rows) => {
    if (readEvidence(rows)?.serial !== saved.serial) return;
    const unvouched = new Set(saved.unvouched);
    const changes = new Map<string, StoredSnapshot | null>();
    await paced(new Set([...paths, ...added]), (given) => {
      const path = canonicalPath(home, given);
      const stored = withoutText(path);
      const isSound = stored !== null && !stored.fault;
      changes.set(path, isSound ? stored : null);
      const stats = statOf(path);
      if (!stats) return void (existsSync(dirname(path)) && unvouched.delete(path));
      if (!isSound || !stats.isDirectory() || !isInStore(home, path)) unvouched.add(path);
    });
    await refile(rows, [...changes]);
    writeEvidence(rows, { ...marks, unvouched: [...unvouched] });
  });
  return result;
}
