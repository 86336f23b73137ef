// Layout 1, which is only read and removed. A snapshot is an archive, whole or a delta against another, and so is an image.
import * as v from "valibot";
import { contentsOf } from "../archive/contents.js";
import { imageFileOf } from "../archive/layout.js";
import { imagesOf } from "../archive/proof.js";
import { receive, type Received, type ReceivePlan } from "../archive/receive.js";
import type { Descriptor } from "../artifact/descriptor.js";
import { hexOf } from "../artifact/digest.js";
import { Blake3, Sha256, Size, Word } from "../artifact/schemas.js";
import type { Disk } from "../disk/disk.js";
import { withSources } from "../disk/source-file.js";
import { SnapshotIntegrityError } from "../errors.js";
import type { Image } from "../image/cache.js";
import { parseVersioned } from "../json.js";
import type { Staging } from "../os/staging.js";
import type { OperationOptions } from "../progress.js";
import type { StagedFile } from "../store/incoming.js";
import { IncompleteRemoteError, MEND_HINT } from "./errors.js";
import { judging, keyOf } from "./objects.js";
import type { Storage } from "./storage/storage.js";

export const ARCHIVES = "archives/";
const VERSION = 1;
const MAX_RECORD_BYTES = 64 << 10;

const archive = { digest: Sha256, archive: v.pipe(v.string(), v.regex(/^archives\/[\w-][\w.-]*$/)), bytes: Size };
/** `content` is the digest of all its bytes. Older records have none. */
const ImageSchema = v.object({ ...archive, content: v.optional(Sha256) });
const SnapshotSchema = v.object({
  ...archive,
  /** The name that it was first pushed under. */
  name: v.nullable(v.string()),
  /** The Merkle root of its disk, which a descriptor need not record. */
  root: Blake3,
  /** The snapshot that its archive is a delta against. */
  base: v.nullable(Sha256),
  image: v.object({ ref: Word, manifestDigest: Sha256 }),
});

export type ArchivedImage = v.InferOutput<typeof ImageSchema>;
export type ArchivedRecord = v.InferOutput<typeof SnapshotSchema> & { readonly layout: 1 };
type Archived = Pick<ArchivedImage, "digest" | "archive" | "bytes">;

export async function readArchivedRecord(storage: Storage, digest: string): Promise<ArchivedRecord | null> {
  const record = await read(storage, "snapshots", digest, SnapshotSchema);
  return record && { ...record, layout: 1 };
}

export function readArchivedImage(storage: Storage, manifestDigest: string): Promise<ArchivedImage | null> {
  return read(storage, "images", manifestDigest, ImageSchema);
}

async function read<Entry extends Archived>(
  storage: Storage,
  folder: "snapshots" | "images",
  digest: string,
  schema: v.GenericSchema<unknown, Entry>,
): Promise<Entry | null> {
  const key = keyOf(folder, digest);
  const bytes = storage.kind === "registry" ? null : await storage.get(key, MAX_RECORD_BYTES);
  if (!bytes) return null;
  return judging(storage, key, () => {
    const record = parseVersioned(schema, bytes, VERSION, `${storage.location}/${key}`);
    if (record.digest === digest && record.archive.includes(hexOf(digest))) return record;
    throw new SyntaxError("it describes another digest");
  });
}

/** Rejects unless the record's archive is there, at its full length. */
export async function checkArchive(storage: Storage, { archive: key, bytes }: Archived): Promise<void> {
  const found = await storage.stat(key);
  if (!found) throw new IncompleteRemoteError(`${storage.location}/${key} is missing`);
  if (found.size !== bytes)
    throw new SnapshotIntegrityError(`${storage.location}/${key} has ${found.size} bytes, not ${bytes}`, MEND_HINT);
}

/** Gives the path of a file here that has this record's root, or null. */
export type FindDisk = (record: ArchivedRecord) => Promise<string | null>;

/** The archives that make a snapshot, oldest first: back to a whole one, or to a base whose disk is at hand. */
export async function chainOf(
  storage: Storage,
  head: ArchivedRecord,
  findDisk?: FindDisk,
): Promise<{ chain: ArchivedRecord[]; base: string | null }> {
  const chain: ArchivedRecord[] = [];
  for (let link = head; ;) {
    await checkArchive(storage, link);
    chain.unshift(link);
    if (link.base === null) return { chain, base: null };
    const below = await readArchivedRecord(storage, link.base);
    const problem = `${storage.location}/${link.archive} is a delta against ${link.base}`;
    if (!below) throw new IncompleteRemoteError(`${problem}, which is missing`);
    if (chain.some(({ digest }) => digest === below.digest))
      throw new SnapshotIntegrityError(`${problem}, which depends on it`, MEND_HINT);
    const base = await findDisk?.(below);
    if (base) return { chain, base };
    link = below;
  }
}

/** Reads no further into the archive than its descriptor. */
export async function archivedDescriptor(
  storage: Storage,
  record: ArchivedRecord,
  { signal }: OperationOptions,
): Promise<Descriptor> {
  await checkArchive(storage, record);
  const enough = new Error("the descriptor has passed");
  let found: Descriptor | undefined;
  const destination: ReceivePlan["destination"] = (_kind, _member, owner) => ((found = owner), Promise.reject(enough));
  const plan: ReceivePlan = { phase: "reading", hashes: "none", destination, deltaBase: async () => null };
  return withArchive(storage, record, async (input) => {
    await receive(input, plan, { signal }).catch((error: unknown) => (error === enough ? null : Promise.reject(error)));
    if (found?.digest === record.digest) return found;
    throw new SnapshotIntegrityError(`The archive's snapshot is not the expected ${record.digest}`, MEND_HINT);
  });
}

/** Rebuilds a snapshot's disk in `staging`. The caller checks its root, which covers all that it took from a base. */
export async function fetchArchivedDisk(
  storage: Storage,
  head: ArchivedRecord,
  staging: Staging,
  findDisk: FindDisk | undefined,
  options: OperationOptions,
): Promise<StagedFile> {
  const { chain, base } = await chainOf(storage, head, findDisk);
  let below: StagedFile | { path: string | null } = { path: base };
  for (const link of chain) {
    const { path } = below;
    below = await withSources((sources) =>
      withArchive(storage, link, async (input): Promise<StagedFile> => {
        const deltaBase = async (): Promise<Disk> => {
          if (path === null) throw new SnapshotIntegrityError("The archive is a delta, and has no base", MEND_HINT);
          return sources.open(path, options.signal);
        };
        const destination: ReceivePlan["destination"] = async (kind) =>
          kind === "image-object" ? null : staging.newPath();
        const { snapshots, imageFiles } = contentsOf(
          await receive(input, { phase: "loading", hashes: "merkle", destination, deltaBase }, options),
        );
        const member = snapshots[0]?.files[0]?.member;
        if (!member?.file || snapshots.length > 1 || imageFiles.size > 0)
          throw new SnapshotIntegrityError("The archive holds something else than the one snapshot", MEND_HINT);
        return { path: member.file, root: member.root as string };
      }),
    );
  }
  return below as StagedFile;
}

/** `destination` says where to write a file of the cache, or null to only hash it. */
export async function fetchArchivedImage(
  storage: Storage,
  record: ArchivedImage,
  destination: (file: string) => Promise<string | null>,
  options: OperationOptions,
): Promise<{ image: Image; files: ReadonlyMap<string, Received> }> {
  await checkArchive(storage, record);
  const plan: ReceivePlan = {
    phase: "loading",
    hashes: "none",
    destination: async (kind, { path }) => (kind === "image-object" ? destination(imageFileOf(path) as string) : null),
    deltaBase: async () => null,
  };
  return withArchive(storage, record, async (input) => {
    const contents = contentsOf(await receive(input, plan, options));
    const image = imagesOf(contents).find((each) => each.manifestDigest === record.digest);
    if (!image) throw new SnapshotIntegrityError(`The archive lacks the image ${record.digest}`, MEND_HINT);
    return { image, files: contents.imageFiles };
  });
}

/** Says which object a damaged archive is. */
async function withArchive<Result>(
  storage: Storage,
  { archive: key }: Archived,
  work: (input: AsyncIterable<Uint8Array>) => Promise<Result>,
): Promise<Result> {
  try {
    return await work(storage.stream(key));
  } catch (error) {
    if (!(error instanceof SnapshotIntegrityError)) throw error;
    throw new SnapshotIntegrityError(`${storage.location}/${key}: ${error.problem}`, MEND_HINT, { cause: error });
  }
}
