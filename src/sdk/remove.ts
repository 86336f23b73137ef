import type { RemoveOptions } from "../backend/backend.js";
import { operations } from "../backend/local/operations.js";
import { MsbsnapError } from "../errors.js";
import type { OnRemote } from "../remote/types.js";
import { checkArgument, checkOptions } from "./options.js";
import { type SnapshotRef, withBackend, withTarget } from "./target.js";

export interface RemoveResult {
  readonly target: string;
  /** Why it is still there, or null. */
  readonly error: MsbsnapError | null;
}

/** @internal */
export function removeSnapshot(snapshot: SnapshotRef, opts: RemoveOptions): Promise<void> {
  return withTarget(snapshot, (backend, target) => {
    checkOptions(opts, { force: "flag", onNote: "function" });
    return backend.remove(target, opts);
  });
}

/** Removes children before their parents, in whatever order they are named. One that is refused stops no other. */
export function removeSnapshots(
  references: readonly string[],
  opts: RemoveOptions & OnRemote = {},
): Promise<RemoveResult[]> {
  return withBackend(async (backend) => {
    checkArgument("The references", references, "list");
    for (const reference of references) checkArgument("A reference", reference, "text");
    checkOptions(opts, { force: "flag", onNote: "function", remote: "text" });
    let failures: ReadonlyMap<unknown, MsbsnapError>;
    if (opts.remote !== undefined) {
      const { removeFromRemote } = await import("../backend/local/remote/remove.js");
      failures = await removeFromRemote(await backend.home("remove"), opts.remote, references, opts);
    } else if (backend.kind === "local") {
      failures = await (await operations.remove()).remove(await backend.home("remove"), references, opts);
    } else {
      failures = await oneByOne(references, { force: opts.force, onNote: opts.onNote, signal: opts.signal });
    }
    return references.map((target) => ({ target, error: failures.get(target) ?? null }));
  });
}

async function oneByOne(references: readonly string[], opts: RemoveOptions): Promise<Map<string, MsbsnapError>> {
  const failures = new Map<string, MsbsnapError>();
  for (const reference of new Set(references)) {
    await removeSnapshot(reference, opts).catch((error: unknown) => {
      if (!(error instanceof MsbsnapError)) throw error;
      failures.set(reference, error);
    });
  }
  return failures;
}
