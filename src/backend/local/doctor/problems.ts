// Looks over a home for what is broken. It reads no disk, and writes nothing.
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import type { StoredSnapshot } from "../../../artifact/directory.js";
import { hasCode, SnapshotIntegrityError } from "../../../errors.js";
import { loadCatalog } from "../../../index/refresh.js";
import { databasePath } from "../../../msb/database.js";
import { generationOf } from "../../../msb/generation.js";
import type { Home } from "../../../msb/home.js";
import { entriesOf } from "../../../os/folder.js";
import { leftoversIn } from "../../../os/staging.js";
import { statOf } from "../../../os/stamp.js";
import { paced } from "../../../pacer.js";
import { workFolders } from "../../../store/work-folders.js";
import { firstLineOf } from "./checks.js";
import { indexProblems } from "./msb-index.js";
import type { DoctorProblem, DoctorReport } from "./types.js";

type Findings = Pick<DoctorReport, "msbGeneration" | "problems">;

export async function findProblems(home: Home, signal?: AbortSignal): Promise<Findings> {
  const problems: DoctorProblem[] = [];
  /** One part that cannot be read does not hide the others. */
  const look = async <Result>(subject: string, read: () => Result | Promise<Result>): Promise<Result | null> => {
    try {
      return await read();
    } catch (error) {
      signal?.throwIfAborted();
      problems.push({
        kind: "unreadable",
        subject,
        problem: firstLineOf(error),
        fix: "Mend that, and run `msbsnap doctor` again.",
      });
      return null;
    }
  };
  const gather = async (subject: string, find: () => DoctorProblem[] | Promise<DoctorProblem[]>): Promise<void> => {
    for (const problem of (await look(subject, find)) ?? []) problems.push(problem);
  };

  const msbGeneration = await look(join(home.root, "db"), () => generationOf(home));
  await gather(home.root, () => danglingFolders(home));
  const snapshots = (await look(home.snapshots, () => loadCatalog(home, "read")))?.all ?? [];
  await gather(home.snapshots, () => snapshots.flatMap(faultOf));
  await gather(home.cache, () => imageProblems(home, snapshots));
  if (msbGeneration) await gather(databasePath(home), () => indexProblems(home, snapshots));
  await gather(home.root, () => leftovers(home, snapshots));
  await gather(home.root, () => otherOwners(home, signal));
  return { msbGeneration, problems };
}

function danglingFolders(home: Home): DoctorProblem[] {
  return [home.root, home.snapshots, home.cache]
    .filter((path) => statOf(path) && !existsSync(path))
    .map((subject) => ({
      kind: "unreadable",
      subject,
      problem: `${subject} is a link to nothing`,
      fix: "Mount the drive that it points to.",
    }));
}

function faultOf({ path, fault }: StoredSnapshot): DoctorProblem[] {
  if (!fault) return [];
  // What is only unreadable or too new is never to be deleted.
  const fix =
    fault instanceof SnapshotIntegrityError
      ? `Restore it with \`msbsnap load --force ARCHIVE\`, or give it up with \`msbsnap remove ${quoted(path)}\`.`
      : fault.hint;
  return [{ kind: "snapshot", subject: path, problem: fault.problem, fix }];
}

async function imageProblems(home: Home, snapshots: readonly StoredSnapshot[]): Promise<DoctorProblem[]> {
  const health = new (await import("../../../image/health.js")).ImageHealth(home);
  const images = new Map(
    snapshots.flatMap(({ descriptor }) => (descriptor ? [[descriptor.image.manifestDigest, descriptor.image]] : [])),
  );
  return [...images.values()].flatMap((image) => {
    const fault = health.quickFault(image);
    if (!fault) return [];
    return {
      kind: fault.kind === "misplaced" ? "vmdk" : "image",
      subject: image.ref,
      problem: fault.problem,
      fix: fault.hint,
    };
  });
}

async function leftovers(home: Home, snapshots: readonly StoredSnapshot[]): Promise<DoctorProblem[]> {
  const found: DoctorProblem[] = [];
  for (const parent of workFolders(home, snapshots)) {
    for await (const subject of leftoversIn(parent)) {
      const problem = `${subject} was left by a command that did not finish`;
      found.push({ kind: "leftover", subject, problem, fix: "Delete it with `msbsnap reindex`." });
    }
  }
  return found;
}

/** Root may keep a home for several users, so only an ordinary user's is looked through. */
async function otherOwners(home: Home, signal?: AbortSignal): Promise<DoctorProblem[]> {
  const owner = statSync(home.root, { throwIfNoEntry: false });
  if (!owner || owner.uid === 0) return [];
  function* strangersIn(folder: string): Generator<DoctorProblem | null> {
    for (const { name } of entriesOf(folder)) if (name !== "lost+found") yield* strangers(join(folder, name));
  }
  function* strangers(path: string): Generator<DoctorProblem | null> {
    const stats = statOf(path);
    if (!stats || stats.uid === owner?.uid) {
      // A step for each entry, so that the walk can be paced.
      yield null;
      if (stats?.isDirectory()) yield* readable(strangersIn(path));
    } else if (!stats.isSymbolicLink()) {
      const problem = `${path} belongs to user ${stats.uid}, and the home to user ${owner?.uid}`;
      const fix = `Take it back with \`sudo chown -hR ${owner?.uid}:${owner?.gid} ${quoted(path)}\`.`;
      yield { kind: "owner", subject: path, problem, fix };
    }
  }
  const found: DoctorProblem[] = [];
  for (const top of [home.snapshots, home.state, home.cache]) {
    const walk = statOf(top)?.isSymbolicLink() && existsSync(top) ? strangersIn(top) : strangers(top);
    await paced(walk, (problem) => problem && found.push(problem), signal);
  }
  return found;
}

/** A folder of the owner's that cannot be listed shows up as its snapshot's fault. */
function* readable<Item>(walk: Generator<Item>): Generator<Item> {
  try {
    yield* walk;
  } catch (error) {
    if (!hasCode(error, "EACCES")) throw error;
  }
}

/** For a shell. */
function quoted(path: string): string {
  return /^[\w@%+=:,./-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
}
