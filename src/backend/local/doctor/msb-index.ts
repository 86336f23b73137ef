// Compares msb's index with the snapshots that are there.
import type { StoredSnapshot } from "../../../artifact/directory.js";
import { isGone } from "../../../index/msb-index.js";
import { databasePath, queryMsb } from "../../../msb/database.js";
import type { Home } from "../../../msb/home.js";
import { readEntry } from "../../../msb/snapshot-index/rows.js";
import { shapeOf } from "../../../msb/snapshot-index/shape.js";
import { paced } from "../../../pacer.js";
import type { DoctorProblem } from "./types.js";

const REINDEX = "Run `msbsnap reindex`.";

export async function indexProblems(home: Home, snapshots: readonly StoredSnapshot[]): Promise<DoctorProblem[]> {
  const shape = queryMsb(home, shapeOf) ?? "absent";
  if (shape === "absent") return [];
  if (shape === "unknown") {
    const problem = "msb's snapshot index has a form that this msbsnap does not know, so it is not kept in step";
    const fix = "Run `msb snapshot reindex` after each change, or use a newer msbsnap.";
    return [{ kind: "index", subject: databasePath(home), problem, fix }];
  }

  const select = "SELECT artifact_path AS path, digest FROM snapshot_index";
  const rows = queryMsb(home, (database) => database.prepare<[], Record<string, string>>(select).all()) ?? [];
  const digestAt = new Map(rows.map(({ path, digest }) => [path as string, digest]));
  const digests = new Set(digestAt.values());
  const problems = [...digestAt.keys()]
    .filter((path) => path.startsWith("/") && isGone(home, path))
    .map((subject): DoctorProblem => {
      return { kind: "index", subject, problem: `msb still lists ${subject}, which is gone`, fix: REINDEX };
    });
  await paced(snapshots, ({ path: subject }) => {
    const { paths = [], rows: wanted } = readEntry({ path: subject })?.entry ?? {};
    if (!wanted) return;
    // The table of 0.6 has one row for all copies, and 0.7 keeps the digest that it found in that table.
    const isListed =
      shape === "0.6"
        ? digests.has(wanted[shape].digest as string)
        : paths.some((path) => Object.values(wanted).some(({ digest }) => digest === digestAt.get(path)));
    const problem = `msb does not list ${subject}, so \`msb image prune\` may delete its image`;
    if (!isListed) problems.push({ kind: "index", subject, problem, fix: REINDEX });
  });
  return problems;
}
