import { printable, shortDigest } from "../../../text.js";
import type { SnapshotJson } from "../../contract.js";
import { param, type Query, withQuery } from "../router.js";

export function titleOf({ name, digest, reference }: SnapshotJson): string {
  return printable(name ?? (digest ? shortDigest(digest) : reference));
}

/** The address of one of its tabs, or of the list. The filter, the sort order and the diff's layout go along. */
export function pageOf(snapshot: SnapshotJson | null, tab = "", query: Query = {}): string {
  const pathname = snapshot ? `/snapshots/${snapshot.id}${tab && `/${tab}`}` : "/";
  return withQuery(pathname, { ...query, q: param("q"), sort: param("sort"), layout: param("layout") });
}

/** Every snapshot of msb 0.7 is in a group, and most are alone in one of their own name, which is not worth showing. */
export function isInSharedGroup({ group, name }: SnapshotJson): boolean {
  return group !== null && group !== name;
}

export function routeOf({ id }: SnapshotJson, route = "", query: Query = {}): string {
  return withQuery(`/snapshots/${id}${route && `/${route}`}`, query);
}

export function baseName(path: string): string {
  return printable(path.slice(path.lastIndexOf("/") + 1));
}
