import { join } from "node:path";
import { isCurrent, readArtifact, type StoredSnapshot } from "../artifact/directory.js";
import { groupMembers } from "../artifact/group.js";
import { databasePath, databaseStamp } from "../msb/database.js";
import type { Home } from "../msb/home.js";
import { visibleIn } from "../os/folder.js";
import { paced } from "../pacer.js";
import { Catalog } from "./catalog.js";
import { canonicalPath, isInStore, pathsKnownToMsb, rememberedPaths } from "./outside.js";
import { Table } from "./table.js";

/** Under the path of msb's database: what was last read from it. */
interface MsbRow {
  readonly stamp: string;
  readonly paths: readonly string[];
}

type Row = StoredSnapshot | MsbRow;

/** `read` writes nothing, `update` saves what has changed, and `rebuild` trusts nothing that was saved. */
export type Refresh = "read" | "update" | "rebuild";

/** Fewer changed rows are quicker to read again from their folders than to commit. */
const CHANGES_WORTH_SAVING = 16;

let latest: { path: string; table: Table<Row>; rows: ReadonlyMap<string, Row> } | undefined;

/** Every snapshot as it is on disk now. A saved row is used only while the files that it came from are unchanged. */
export async function loadCatalog(home: Home, refresh: Refresh = "update"): Promise<Catalog> {
  const path = join(home.state, "index-v1.db");
  const memory = (latest = latest?.path === path ? latest : { path, table: new Table<Row>(path), rows: new Map() });
  const saved = refresh === "rebuild" ? new Map<string, Row>() : await memory.table.read();
  const recall = (key: string): Row | undefined =>
    refresh === "rebuild" ? undefined : (memory.rows.get(key) ?? saved.get(key));
  const rows = new Map<string, Row>();
  const snapshots: StoredSnapshot[] = [];

  const visit = (folder: string): void => {
    const known = recall(folder) as StoredSnapshot | undefined;
    const stored = known && isCurrent(known) ? known : withoutText(folder);
    if (!stored) return groupMembers(folder).forEach(visit);
    snapshots.push(stored);
    if (!stored.fault) rows.set(folder, stored);
  };
  await paced(visibleIn(home.snapshots), visit);

  const stamp = databaseStamp(home);
  const known = recall(databasePath(home)) as MsbRow | undefined;
  const fromMsb = known?.stamp === stamp ? known : { stamp, paths: pathsKnownToMsb(home) };
  if (rows.size > 0) rows.set(databasePath(home), fromMsb);
  const outside = new Set<string>();
  await paced([...rememberedPaths(home), ...fromMsb.paths], (given) => {
    const folder = canonicalPath(home, given);
    if (!outside.has(folder) && !isInStore(home, folder)) visit(folder);
    outside.add(folder);
  });

  memory.rows = rows;
  if (refresh !== "read") {
    const changes: Array<[string, Row | null]> = [...rows].filter(([key, row]) => saved.get(key)?.stamp !== row.stamp);
    for (const key of saved.keys()) if (!rows.has(key)) changes.push([key, null]);
    if (saved.size === 0 || changes.length >= CHANGES_WORTH_SAVING)
      await memory.table.write(changes, { fresh: refresh === "rebuild" });
  }
  return new Catalog(snapshots);
}

function withoutText(folder: string): StoredSnapshot | null {
  const artifact = readArtifact(folder);
  if (!artifact?.descriptor) return artifact;
  const { text: _text, ...descriptor } = artifact.descriptor;
  return { ...artifact, descriptor };
}
