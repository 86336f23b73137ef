// Which listed snapshots a request or an address means. The server and the dashboard both ask here.
import type { SnapshotJson } from "./contract.js";

const DIGEST_START = /^(?:sha256:([0-9a-f]{1,64})|([0-9a-f]{7,64}))$/;

/** The digits, if `text` can be the start of a digest. Without `sha256:`, fewer would too often be a word. */
export function digestDigitsOf(text: string): string | undefined {
  const [, prefixed, bare] = DIGEST_START.exec(text.toLowerCase()) ?? [];
  return prefixed ?? bare;
}

/** By id, or else by name, as a group's head, or by the start of the digest. */
export function matchesOf(all: readonly SnapshotJson[], reference: string): SnapshotJson[] {
  const digits = digestDigitsOf(reference);
  const meanings: Array<(snapshot: SnapshotJson) => boolean> = [
    ({ id }) => id === reference,
    ({ name }) => name === reference,
    ({ group, head }) => head && group === reference,
    ({ digest }) => !!digits && digest.startsWith(`sha256:${digits}`),
  ];
  return meanings.map((meaning) => all.filter(meaning)).find((matches) => matches.length > 0) ?? [];
}

/** Copies of one snapshot read alike, so a sound one stands for them all. */
export function oneOf(matches: readonly SnapshotJson[]): SnapshotJson | undefined {
  if (new Set(matches.map(({ digest }) => digest)).size > 1) return undefined;
  return matches.find(({ condition }) => condition === "ready") ?? matches[0];
}

/** The descendants that would lose an ancestor with `snapshot`, parents first, as `all` is. None if a copy stays. */
export function dependentsOf(all: readonly SnapshotJson[], snapshot: SnapshotJson): SnapshotJson[] {
  const { id, digest } = snapshot;
  if (all.some((other) => other.id !== id && other.digest === digest && other.condition === "ready")) return [];
  const family = new Set<string | null>([id]);
  return all.filter((other) => family.has(other.parentId) && family.add(other.id));
}
