// What a remote holds. An archive never changes, and is written before the record that points to it.
import { randomBytes } from "node:crypto";
import * as v from "valibot";
import { hexOf } from "../artifact/digest.js";
import { Blake3, Sha256, Size, Word } from "../artifact/schemas.js";
import { SnapshotIntegrityError } from "../errors.js";
import { orRefuse, parseVersioned } from "../json.js";
import type { Store } from "./storage/storage.js";

const LAYOUT_VERSION = 1;
const MAX_RECORD_BYTES = 64 << 10;

const archive = { archive: v.pipe(v.string(), v.regex(/^archives\/[\w-][\w.-]*$/)), bytes: Size };
const SCHEMAS = {
  names: v.object({ digest: Sha256 }),
  images: v.object({
    digest: Sha256,
    /** The digest of all its bytes. Older records have none. */
    content: v.optional(Sha256),
    ...archive,
  }),
  snapshots: v.object({
    digest: Sha256,
    /** The name that it was first pushed under. */
    name: v.nullable(v.string()),
    /** The Merkle root of its disk, which a descriptor need not record. */
    root: Blake3,
    /** The snapshot that its archive is a delta against. */
    base: v.nullable(Sha256),
    image: v.object({ ref: Word, manifestDigest: Sha256 }),
    ...archive,
  }),
};

export type Kind = keyof typeof SCHEMAS;
export type RecordOf<Of extends Kind> = v.InferOutput<(typeof SCHEMAS)[Of]>;
export type RemoteSnapshot = RecordOf<"snapshots">;
export type Stored = RecordOf<"images" | "snapshots">;

/** An object that a record points to is gone, as when a bucket's lifecycle rule has expired it. */
export class IncompleteRemoteError extends SnapshotIntegrityError {}

export const REPAIR_HINT = "Repair it with `msbsnap push --resend` on a host that has the snapshot.";

/** Each upload has a key of its own, so that two pushes of one snapshot cannot mix. */
export function newArchiveKey(kind: "images" | "snapshots", digest: string): string {
  return `archives/${kind === "images" ? "image-" : ""}${hexOf(digest)}.${randomBytes(6).toString("hex")}.tar.zst`;
}

/** `id` is a name or a digest. */
export async function readRecord<Of extends Kind>(store: Store, kind: Of, id: string): Promise<RecordOf<Of> | null> {
  const key = keyOf(kind, id);
  const bytes = await store.read(key, MAX_RECORD_BYTES);
  if (!bytes) return null;
  const where = `${store.location}/${key}`;
  const damaged = (reason: string): Error => new SnapshotIntegrityError(`${where} is damaged: ${reason}`, REPAIR_HINT);
  const record: RecordOf<Of> = orRefuse(() => parseVersioned(SCHEMAS[kind], bytes, LAYOUT_VERSION, where), damaged);
  if ("archive" in record && !(record.digest === id && record.archive.includes(hexOf(id))))
    throw damaged("it describes another digest");
  return record;
}

/** Gives the record that stands afterwards, which without `replace` may be another writer's. */
export async function writeRecord<Of extends Kind>(
  store: Store,
  kind: Of,
  id: string,
  record: RecordOf<Of>,
  replace: boolean,
): Promise<RecordOf<Of>> {
  const text = `${JSON.stringify({ version: LAYOUT_VERSION, ...record })}\n`;
  if (await store.write(keyOf(kind, id), text, replace)) return record;
  // It may also be this very record, if the answer to a first attempt was lost.
  return (await readRecord(store, kind, id)) ?? writeRecord(store, kind, id, record, true);
}

export async function digestsStartingWith(store: Store, hex: string): Promise<string[]> {
  const names = await store.list("snapshots", hex);
  return names.filter((name) => /^[0-9a-f]{64}\.json$/.test(name)).map((name) => `sha256:${name.slice(0, 64)}`);
}

/** Rejects unless the record's archive is there, at its full length. */
export async function checkArchive(store: Store, { archive: key, bytes }: Stored): Promise<void> {
  const size = await store.size(key);
  if (size === null) throw new IncompleteRemoteError(`${store.location}/${key} is missing`, REPAIR_HINT);
  if (size !== bytes)
    throw new SnapshotIntegrityError(`${store.location}/${key} has ${size} bytes, not ${bytes}`, REPAIR_HINT);
}

/** The archives that make a snapshot, oldest first: back to a whole one, or to a base that `isAtHand`. */
export async function chainOf(
  store: Store,
  head: RemoteSnapshot,
  isAtHand?: (base: RemoteSnapshot) => Promise<boolean>,
): Promise<RemoteSnapshot[]> {
  const chain: RemoteSnapshot[] = [];
  for (let link = head; ;) {
    await checkArchive(store, link);
    chain.unshift(link);
    if (link.base === null) return chain;
    const base = await readRecord(store, "snapshots", link.base);
    const problem = `${store.location}/${link.archive} is a delta against ${link.base}`;
    if (!base) throw new IncompleteRemoteError(`${problem}, which is missing`, REPAIR_HINT);
    if (chain.some(({ digest }) => digest === base.digest))
      throw new SnapshotIntegrityError(`${problem}, which depends on it`, REPAIR_HINT);
    if (await isAtHand?.(base)) return chain;
    link = base;
  }
}

/** Says which object a damaged archive is. */
export async function withArchive<Result>(
  store: Store,
  { archive: key }: Stored,
  read: () => Promise<Result>,
): Promise<Result> {
  try {
    return await read();
  } catch (error) {
    const where = `${store.location}/`;
    if (!(error instanceof SnapshotIntegrityError) || error.problem.startsWith(where)) throw error;
    throw new SnapshotIntegrityError(`${where}${key}: ${error.problem}`, REPAIR_HINT, { cause: error });
  }
}

/** Null in place of damage, for a caller that has a way round it. */
export function unlessDamaged<Value>(work: Promise<Value>): Promise<Value | null> {
  return work.catch((error: unknown) => (error instanceof SnapshotIntegrityError ? null : Promise.reject(error)));
}

function keyOf(kind: Kind, id: string): string {
  return `${kind}/${kind === "names" ? id : hexOf(id)}.json`;
}
