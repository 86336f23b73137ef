import { hash } from "node:crypto";
import {
  InvalidArgumentError,
  Snapshot,
  type SnapshotHandle,
  SnapshotNotFoundError,
  snapshotTree,
} from "../sdk/index.js";
import type { SnapshotJson } from "./contract.js";
import { matchesOf, oneOf } from "./references.js";

/** With the digest in it, a page that shows a replaced snapshot cannot act on its successor. */
export function idOf({ reference, digest }: Pick<SnapshotJson, "reference" | "digest">): string {
  return hash("sha256", reference + digest).slice(0, 16);
}

/** Parents first. */
export async function listSnapshots(): Promise<SnapshotJson[]> {
  const ids = new Map<string | null, string>();
  return (await snapshotTree()).map(({ snapshot, parentPath, missingParent }) => {
    const id = idOf(snapshot);
    ids.set(snapshot.reference, id);
    return { id, parentId: ids.get(parentPath) ?? null, missingParent, ...snapshot };
  });
}

/**
 * The SDK takes a path for a reference too. So a request's text never goes to it, and only chooses from a listing.
 * For a change, even copies of one snapshot have to be told apart.
 */
export function findSnapshot(
  all: readonly SnapshotJson[],
  reference: string,
  purpose: "read" | "change" = "read",
): SnapshotJson {
  const matches = matchesOf(all, reference);
  if (matches.length === 0) throw absent(reference);
  const chosen = purpose === "change" && matches.length > 1 ? undefined : oneOf(matches);
  if (chosen) return chosen;
  throw new InvalidArgumentError(`Several snapshots match ${JSON.stringify(reference)}`, "Give an id from the list.");
}

/** What the SDK takes for that very snapshot, and for no later one in its place. */
export async function handleOf({ reference, digest }: SnapshotJson): Promise<SnapshotHandle> {
  const handle = await Snapshot.get(reference);
  if (handle.digest === digest) return handle;
  throw absent(reference);
}

function absent(reference: string): SnapshotNotFoundError {
  return new SnapshotNotFoundError(`There is no snapshot ${JSON.stringify(reference)}`, "List the snapshots again.");
}
