import { join } from "node:path";
import { candidatesIn, groupMembers, isCurrent, readArtifact, type Summary } from "../artifact/directory.js";
import { databasePath, databaseStamp } from "../msb/database.js";
import type { Home } from "../msb/home.js";
import { paced } from "../pacer.js";
import { Catalog } from "./catalog.js";
import { canonicalPath, isInStore, pathsKnownToMsb, rememberedPaths } from "./places.js";
import { Table } from "./table.js";

/** Under the path of msb's database: what was last read from it. */
interface MsbRow {
  readonly stamp: string;
  readonly paths: readonly string[];
}

type Row = Summary | MsbRow;

/** `read` writes nothing, `update` saves what has changed, and `rebuild` trusts nothing that was saved. */
export type Refresh = "read" | "update" | "rebuild";

let latest: { path: string; table: Table<Row> } | undefined;

/** Every snapshot as it is on disk now. A saved row is used only while the files that it came from are unchanged. */
export async function loadCatalog(home: Home, refresh: Refresh = "update"): Promise<Catalog> {
  const path = join(home.state, "index-v1.db");
  const { table } = (latest = latest?.path === path ? latest : { path, table: new Table<Row>(path) });
  const saved = refresh === "rebuild" ? new Map<string, Row>() : await table.read();
  const rows = new Map<string, Row>();
  const summaries: Summary[] = [];

  const visit = (folder: string): void => {
    const known = saved.get(folder) as Summary | undefined;
    const summary = known && isCurrent(known) ? known : summarise(folder);
    if (!summary) return groupMembers(folder).forEach(visit);
    summaries.push(summary);
    if (!summary.fault) rows.set(folder, summary);
  };
  await paced(candidatesIn(home.snapshots), visit);

  const stamp = databaseStamp(home);
  const known = saved.get(databasePath(home)) as MsbRow | undefined;
  const fromMsb = known?.stamp === stamp ? known : { stamp, paths: pathsKnownToMsb(home) };
  if (rows.size > 0) rows.set(databasePath(home), fromMsb);
  const outside = new Set<string>();
  await paced([...rememberedPaths(home), ...fromMsb.paths], (given) => {
    const folder = canonicalPath(home, given);
    if (!outside.has(folder) && !isInStore(home, folder)) visit(folder);
    outside.add(folder);
  });

  if (refresh !== "read") {
    const gone = [...saved.keys()].filter((key) => !rows.has(key)).map((key) => [key, null] as const);
    await table.write([...gone, ...[...rows].filter(([key, row]) => saved.get(key) !== row)], {
      fresh: refresh === "rebuild",
    });
  }
  return new Catalog(summaries);
}

function summarise(folder: string): Summary | null {
  const artifact = readArtifact(folder);
  if (!artifact?.manifest) return artifact;
  const { text: _text, ...manifest } = artifact.manifest;
  return { ...artifact, manifest };
}
