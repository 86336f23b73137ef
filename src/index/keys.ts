// Which folders have an identity, a parent or a name. The keys are spread over a fixed number of rows, so that damage
// cannot pass for an absent key, as it could in an SQL index: each of those rows must be there, with its checksum.
import { crc32 } from "node:zlib";
import type { StoredSnapshot } from "../artifact/directory.js";
import { paced } from "../pacer.js";
import { identitiesOf, parentIdentityOf } from "./catalog.js";
import { DamagedIndexError, type Rows } from "./table.js";

const BUCKETS = 1024;
/** A digest is filed under its start, so that a prefix finds it too. */
export const FILED_DIGEST_LENGTH = "sha256:".length + 7;

type Bucket = Array<[key: number, path: string]>;
export type RowChange = readonly [path: string, row: StoredSnapshot | null];

export function keyOf(kind: "identity" | "parent" | "name", text: string): number {
  return crc32(kind + (text.startsWith("sha256:") ? text.slice(0, FILED_DIGEST_LENGTH) : text));
}

/** Only a member's name needs a key. Any other is its folder's. */
export function keysOf(stored: StoredSnapshot): number[] {
  const [parent, member] = [parentIdentityOf(stored), stored.group?.member];
  return [
    ...identitiesOf(stored).map((identity) => keyOf("identity", identity)),
    ...(parent ? [keyOf("parent", parent)] : []),
    ...(member ? [keyOf("name", member)] : []),
  ];
}

export function pathsWith(rows: Rows, key: number): string[] {
  return bucketAt(rows, key % BUCKETS).flatMap(([its, path]) => (its === key ? path : []));
}

/** Writes the table anew. */
export async function fileAll(rows: Rows, snapshots: Iterable<StoredSnapshot>): Promise<void> {
  const buckets = Array.from({ length: BUCKETS }, (): Bucket => []);
  rows.clear();
  await paced(snapshots, (stored) => {
    rows.put(stored.path, stored);
    for (const key of keysOf(stored)) buckets[key % BUCKETS]?.push([key, stored.path]);
  });
  await paced(buckets.entries(), ([number, bucket]) => rows.put(`keys ${number}`, bucket));
}

/** Changes some snapshots' rows, and their keys with them. */
export async function refile(rows: Rows, changes: readonly RowChange[]): Promise<void> {
  const changed = new Set(changes.map(([path]) => path));
  const buckets = new Map<number, Bucket>();
  const bucketOf = (key: number): Bucket => {
    const number = key % BUCKETS;
    const bucket = buckets.get(number) ?? bucketAt(rows, number).filter(([, path]) => !changed.has(path));
    buckets.set(number, bucket);
    return bucket;
  };
  await paced(changes, ([path, row]) => {
    const old = rows.get<StoredSnapshot>(path);
    for (const key of old ? keysOf(old) : []) bucketOf(key);
    for (const key of row ? keysOf(row) : []) bucketOf(key).push([key, path]);
    rows.put(path, row);
  });
  await paced(buckets, ([number, bucket]) => rows.put(`keys ${number}`, bucket));
}

function bucketAt(rows: Rows, number: number): Bucket {
  const bucket = rows.get<Bucket>(`keys ${number}`);
  if (!bucket) throw new DamagedIndexError();
  return bucket;
}
