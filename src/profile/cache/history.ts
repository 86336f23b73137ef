import { join } from "node:path";
import * as v from "valibot";
import { visibleIn } from "../../os/folder.js";
import type { Home } from "../../msb/home.js";
import { historyFolder } from "../paths.js";
import { hashOf, type Owner, type Stage } from "../spec/stage.js";
import { readState, writeState } from "./state-file.js";

const MAX_REPLACED = 1000;

const Strings = v.record(v.string(), v.string());
const HistorySchema = v.object({
  owner: v.object({ file: v.nullable(v.string()), name: v.nullable(v.string()), workspace: v.nullable(v.string()) }),
  digest: v.string(),
  inputs: Strings,
  versions: Strings,
  replaced: v.array(v.string()),
});

/** The snapshot that an owner was last given, and those that it had before. */
export type History = v.InferOutput<typeof HistorySchema>;

export function readHistory(home: Home, owner: Owner): Promise<History | null> {
  return readState(historyFile(home, owner), HistorySchema);
}

export async function allHistories(home: Home): Promise<History[]> {
  const histories: History[] = [];
  for (const file of visibleIn(historyFolder(home)).filter((path) => /\/\w+\.json$/.test(path))) {
    const history = await readState(file, HistorySchema);
    if (history) histories.push(history);
  }
  return histories;
}

/** Makes `digest` the current snapshot of the stage's owner. The caller holds the store's lock. */
export async function recordCurrent(
  home: Home,
  { owner, inputs }: Stage,
  digest: string,
  versions: History["versions"],
): Promise<void> {
  const before = await readHistory(home, owner);
  if (before?.digest === digest) return;
  const earlier = before ? [...before.replaced, before.digest] : [];
  const replaced = earlier.filter((old) => old !== digest).slice(-MAX_REPLACED);
  await writeState(historyFile(home, owner), { owner, digest, inputs, versions, replaced } satisfies History);
}

function historyFile(home: Home, { file, name, workspace }: Owner): string {
  return join(historyFolder(home), `${hashOf([file, name, workspace])}.json`);
}
