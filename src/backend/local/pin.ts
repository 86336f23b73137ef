import type { Home } from "../../msb/home.js";
import { changeFacts, withStoreLock } from "../../store/publish.js";
import { resolve } from "../../store/resolve.js";
import type { SnapshotRecord, Target } from "../backend.js";
import { get } from "./get.js";

export async function setPinned(
  home: Home,
  target: Target,
  pinned: boolean,
  signal?: AbortSignal,
): Promise<SnapshotRecord> {
  const seen = await resolve(home, target, { oneCopy: true });
  // Prune holds the lock from its plan on, so a pin comes either before the plan or after the removal.
  return withStoreLock(home, signal, async () => {
    const artifact = await resolve(home, seen);
    // Rewriting facts that could not be read would lose them. Only a pin that was read may still be taken off.
    if (artifact.fault && (pinned || !artifact.facts.pinned)) throw artifact.fault;
    if (artifact.facts.pinned !== pinned) await changeFacts(artifact, { pinned });
    return get(home, artifact.path);
  });
}
