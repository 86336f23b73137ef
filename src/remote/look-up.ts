import { hexOf } from "../artifact/digest.js";
import { checkNewName, digestPrefixOf } from "../artifact/names.js";
import { InvalidArgumentError, SnapshotNotFoundError } from "../errors.js";
import { digestsStartingWith, IncompleteRemoteError, readRecord, type RemoteSnapshot, REPAIR_HINT } from "./layout.js";
import type { Store } from "./storage/storage.js";

/** Finds a name, a digest or a unique digest prefix. As in a home, a name comes first. */
export async function lookUp(
  store: Store,
  reference: string,
): Promise<{ record: RemoteSnapshot; name: string | null }> {
  const hex = hexOf(digestPrefixOf(reference) ?? "");
  const prefixed = hex !== "" && reference.includes(":");
  if (!prefixed) checkNewName(reference);
  store.checkExists?.();

  const named = prefixed ? null : await readRecord(store, "names", reference);
  if (named) {
    const record = await readRecord(store, "snapshots", named.digest);
    if (record) return { record, name: reference };
    throw new IncompleteRemoteError(`${store.location} has the name ${reference} without ${named.digest}`, REPAIR_HINT);
  }

  let digests: string[] = [];
  if (hex.length === 64) digests = [`sha256:${hex}`];
  else if (hex) digests = await digestsStartingWith(store, hex);
  if (digests.length > 1)
    throw new InvalidArgumentError(`${reference} is ambiguous on ${store.location}`, "Give more of the digest.");
  const record = digests[0] && (await readRecord(store, "snapshots", digests[0]));
  if (record) return { record, name: null };
  throw new SnapshotNotFoundError(
    `There is no snapshot ${JSON.stringify(reference)} on ${store.location}`,
    "Check the name, or push it first.",
  );
}
