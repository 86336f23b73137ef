import { basename } from "node:path";
import type { StoredSnapshot } from "../../artifact/directory.js";
import { isPath } from "../../artifact/names.js";
import { InvalidArgumentError } from "../../errors.js";
import type { Home } from "../../msb/home.js";
import { selectHead } from "../../store/groups.js";
import { withStoreLock } from "../../store/publish.js";
import { resolve, resolveSound } from "../../store/resolve.js";
import type { HeadResult, Target } from "../backend.js";
import { get } from "./get.js";

/** A group's name reads its head. `GROUP:MEMBER`, a path or a snapshot makes that member the head. */
export async function head(home: Home, target: Target, signal?: AbortSignal): Promise<HeadResult> {
  const seen = await resolve(home, target, { oneCopy: true });
  if (!seen.group) {
    throw new InvalidArgumentError(
      `${seen.path} is in no group`,
      "Only snapshots in the format of msb 0.7 are. Name a group, or GROUP:MEMBER.",
    );
  }
  const reads = typeof target === "string" && !isPath(target) && !target.includes(":");
  if (reads && target !== seen.group.name)
    throw new InvalidArgumentError(
      `${target} is not a group`,
      `To make it the head, write ${seen.group.name}:${target}.`,
    );
  const select = async (): Promise<string | null> => selectHead(await resolveSound(home, seen), signal);
  const previous = reads ? idOf(seen) : await withStoreLock(home, signal, select);
  const [group, id] = [seen.group.name, idOf(seen)];
  return { group, previous, head: id, changed: previous !== id, snapshot: await get(home, seen) };
}

function idOf({ path }: StoredSnapshot): string {
  return basename(path);
}
