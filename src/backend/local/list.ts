import { statSync } from "node:fs";
import { readArtifact, type StoredSnapshot } from "../../artifact/directory.js";
import { groupMembers } from "../../artifact/group.js";
import { FileNotFoundError } from "../../errors.js";
import { Catalog } from "../../index/catalog.js";
import { remember } from "../../index/outside.js";
import { loadCatalog } from "../../index/refresh.js";
import { absolutePath, type Home } from "../../msb/home.js";
import { visibleIn } from "../../os/folder.js";
import { sweep } from "../../os/staging.js";
import { paced } from "../../pacer.js";
import { workFolders } from "../../store/work-folders.js";
import type { ListOptions, SnapshotRecord } from "../backend.js";
import { listedRecordOf, newestFirst } from "../record.js";

export async function list(home: Home, options: ListOptions): Promise<SnapshotRecord[]> {
  return recordsOf(await loadCatalog(home), options);
}

/** The snapshots under any folder, damaged ones too, without the index. */
export async function listFolder(folder: string, options: ListOptions = {}): Promise<SnapshotRecord[]> {
  return recordsOf(new Catalog(await scan(absolutePath(folder))), options);
}

export async function reindex(home: Home, folder?: string, onNote?: (note: string) => void): Promise<number> {
  const path = folder === undefined ? home.snapshots : absolutePath(folder);
  const found = path === home.snapshots ? null : await scan(path);
  if (found)
    await remember(
      home,
      found.map((stored) => stored.path),
    );
  const { all } = await loadCatalog(home, "rebuild");
  for (const parent of workFolders(home, all).add(path)) await sweep(parent);
  for (const note of await (await import("../../index/msb-index.js")).reindexMsb(home)) onNote?.(note);
  if (!found) await (await import("../../image/reindex.js")).reindexImages(home);
  return (found ?? all.filter((stored) => stored.path.startsWith(`${path}/`))).length;
}

function recordsOf(catalog: Catalog, { labels = {} }: ListOptions): SnapshotRecord[] {
  return catalog
    .withLabels(labels)
    .map((stored) => listedRecordOf(stored, catalog))
    .toSorted(newestFirst);
}

async function scan(folder: string): Promise<StoredSnapshot[]> {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw new FileNotFoundError(`${folder} is not a folder`, "Name the folder that holds the snapshots' folders.");
  }
  const found: StoredSnapshot[] = [];
  const visit = (path: string): void => {
    const artifact = readArtifact(path);
    if (artifact) found.push(artifact);
    else groupMembers(path).forEach(visit);
  };
  await paced(visibleIn(folder), visit);
  return found;
}
