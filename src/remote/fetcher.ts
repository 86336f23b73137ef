// Fetches a snapshot's files and its image from either layout, and holds them to their record and their descriptor.
import { type Descriptor, filesOf, type LargeFile, MERKLE } from "../artifact/descriptor.js";
import { checkIntegrity, passWithSha } from "../artifact/integrity.js";
import { withSources } from "../disk/source-file.js";
import { SnapshotIntegrityError } from "../errors.js";
import { type Image, parseImage } from "../image/cache.js";
import { contentDigestOf } from "../image/content-digest.js";
import type { Staging } from "../os/staging.js";
import type { OperationOptions } from "../progress.js";
import type { StagedFile } from "../store/incoming.js";
import { DamagedBlobError, RESEND_HINT } from "./errors.js";
import { readRecords } from "./holdings.js";
import {
  archivedDescriptor,
  type ArchivedImage,
  fetchArchivedDisk,
  fetchArchivedImage,
  type FindDisk,
  readArchivedImage,
} from "./layout-1.js";
import type { RemoteRecord } from "./look-up.js";
import { type ImageMap, readMap, type SnapshotMap } from "./map.js";
import { judging, keyOfBlob } from "./objects.js";
import { PackReader, type RangeSource } from "./packs/reader.js";
import type { FileMap } from "./places.js";
import { type PackedRecord, readRecord } from "./record.js";
import type { Remote } from "./remote.js";
import { restoreFile, type RestoreSource } from "./restore.js";
import type { Seed } from "./seeds.js";

/** Where a remote has an image: with some snapshot, or in an archive of layout 1. */
export type ImageHolder = PackedRecord | ArchivedImage;

export interface FetchedImage {
  readonly image: Image;
  /** By path in the cache: the SHA-256, and where it was written if it was. */
  readonly files: ReadonlyMap<string, { readonly sha: string | null; readonly file: string | null }>;
  readonly content: string;
}

export interface LocalFile {
  readonly path: string;
  /** The hash that it should have, and the digest that a remote would have its snapshot under. */
  readonly hash: string | null;
  readonly snapshot: string;
}

/** What the home can spare a download. */
export interface AtHand {
  readonly seeds: readonly LocalFile[];
  /** A staged link to a file that has the recorded hash. */
  readonly borrow: (file: LargeFile) => Promise<string | null>;
  readonly findDisk: FindDisk;
}

export class Fetcher {
  readonly #reader: PackReader;
  #latest: { digest: string; map: Promise<SnapshotMap> } | undefined;

  constructor(
    private readonly remote: Remote,
    private readonly partials: string | null,
    private readonly options: OperationOptions,
    packs: RangeSource = remote.storage,
  ) {
    this.#reader = new PackReader(packs);
  }

  async descriptorOf(record: RemoteRecord): Promise<Descriptor> {
    return record.layout === 2 ? record.descriptor : archivedDescriptor(this.remote.storage, record, this.options);
  }

  /** Each has the root in the record, and the hash in the descriptor if there is one. */
  async files(
    record: RemoteRecord,
    descriptor: Descriptor,
    staging: Staging,
    options: OperationOptions,
    atHand?: AtHand,
  ): Promise<StagedFile[]> {
    const files = filesOf(descriptor);
    if (record.layout === 1) {
      const staged = await fetchArchivedDisk(this.remote.storage, record, staging, atHand?.findDisk, options);
      await this.#check(record, files[0] as LargeFile, staged, record.root, options);
      return [staged];
    }
    const staged: StagedFile[] = [];
    for (const [index, { size, root }] of record.files.entries()) {
      const file = files[index] as LargeFile;
      const borrowed = file.integrity?.digest === root ? await atHand?.borrow(file) : null;
      const path = borrowed ?? staging.newPath();
      staged.push({ path, root });
      if (borrowed) continue;
      const map = (await this.mapOf(record)).files[index] as FileMap;
      const check = (found: string | null): Promise<void> =>
        this.#check(record, file, { path, root: found as string }, root, options);
      const seeds = (atHand?.seeds ?? []).map((seed) => this.#seedOf(seed, root));
      const job = { map, size, hash: root, path, phase: "loading", seeds, wantsRoot: true, check };
      await restoreFile(this.#sourceOf(record), job, options);
    }
    return staged;
  }

  /** Its own, or else any other copy of the image that the descriptor names. */
  async findImage(record: RemoteRecord, manifestDigest: string): Promise<ImageHolder | null> {
    const { storage } = this.remote;
    if (record.layout === 2 && record.image) return record;
    const archived = await readArchivedImage(storage, manifestDigest);
    if (archived) return archived;
    for (const other of (await readRecords(storage)).values())
      if (!(other instanceof Error) && other.image && other.descriptor.image.manifestDigest === manifestDigest)
        return other;
    return null;
  }

  /** What the remote claims its content digest to be. An older record lacks it, and then its archive is read. */
  async claimedContent(holder: ImageHolder): Promise<string> {
    const claimed = "layout" in holder ? holder.image?.content : holder.content;
    return claimed ?? (await this.image(holder, async () => null, this.options)).content;
  }

  /** `destination` says where to write a file of the cache, or null if it is not needed. */
  async image(
    holder: ImageHolder,
    destination: (file: string) => Promise<string | null>,
    options: OperationOptions,
  ): Promise<FetchedImage> {
    const { storage } = this.remote;
    if (!("layout" in holder)) {
      const { image, files } = await fetchArchivedImage(storage, holder, destination, options);
      const content = contentDigestOf(image, files);
      if (content === (holder.content ?? content)) return { image, files, content };
      throw new SnapshotIntegrityError(`${storage.location}/${holder.archive} is not as it was pushed`, RESEND_HINT);
    }

    const { metadata, files: maps } = (await this.mapOf(holder)).image as ImageMap;
    const { content, files: recorded } = holder.image as NonNullable<PackedRecord["image"]>;
    const image = judging(storage, keyOfBlob(holder.map.digest), () => parseImage(metadata));
    const names = [...new Set(image.objects)];
    const files = new Map(
      names.map((name, index) => [name, { sha: recorded[index]?.sha ?? null, file: null as string | null }]),
    );
    const isNamed = image.manifestDigest === holder.descriptor.image.manifestDigest && names.length === recorded.length;
    if (!isNamed || contentDigestOf(image, files) !== content) throw this.#notAsPushed(holder, "its image");

    for (const [index, { size, sha }] of recorded.entries()) {
      const name = names[index] as string;
      const path = await destination(name);
      if (path === null) continue;
      const check = async (): Promise<void> => {
        const pass = { phase: "verifying image", hash: false };
        const found = await withSources(async (sources) =>
          passWithSha(await sources.open(path, options.signal), pass, "sha256", options),
        );
        if (found.sha !== sha) throw this.#notAsPushed(holder, `the ${name} of its image`);
      };
      const map = maps[index] as FileMap;
      const job = { map, size, hash: sha, path, phase: "loading image", seeds: [], wantsRoot: false, check };
      await restoreFile(this.#sourceOf(holder), job, options);
      files.set(name, { sha, file: path });
    }
    return { image, files, content };
  }

  mapOf(record: PackedRecord): Promise<SnapshotMap> {
    if (this.#latest?.digest !== record.checksum) {
      const map = readMap(this.remote.storage, record);
      this.#latest = { digest: record.checksum, map };
      // A later attempt may find it mended.
      map.catch(() => (this.#latest = undefined));
    }
    return this.#latest.map;
  }

  /** A file that should be the wanted one, and could not be borrowed, is likely to be damaged. */
  #seedOf({ path, hash, snapshot }: LocalFile, wanted: string): Seed {
    if (hash === null || hash === wanted) return { path };
    const { storage } = this.remote;
    return {
      path,
      async readMap() {
        const record = await readRecord(storage, snapshot);
        const file = record?.files.find(({ root }) => root === hash);
        if (!record || !file) return null;
        return { ...((await readMap(storage, record)).files[record.files.indexOf(file)] as FileMap), size: file.size };
      },
    };
  }

  async #check(
    record: RemoteRecord,
    { file, integrity }: LargeFile,
    { path, root }: StagedFile,
    pushed: string,
    options: OperationOptions,
  ): Promise<void> {
    const recorded = integrity?.algorithm === MERKLE ? integrity.digest : root;
    if (root !== pushed || root !== recorded) throw this.#notAsPushed(record, `its ${file}`);
    if (!integrity || integrity.algorithm === MERKLE) return;
    await withSources(async (sources) =>
      checkIntegrity(await sources.open(path, options.signal), integrity, file, options),
    ).catch((error: unknown) =>
      Promise.reject(error instanceof SnapshotIntegrityError ? this.#notAsPushed(record, `its ${file}`) : error),
    );
  }

  /** Every blob passed its own check, so the blame goes to the map, which has the next push make the snapshot anew. */
  #notAsPushed(record: RemoteRecord, what: string): SnapshotIntegrityError {
    const problem = `${record.digest} is damaged on ${this.remote.storage.location}: ${what} does not have the recorded hash`;
    return record.layout === 2
      ? new DamagedBlobError(record.map.digest, problem, RESEND_HINT)
      : new SnapshotIntegrityError(problem, RESEND_HINT);
  }

  #sourceOf({ block_key: blockKey }: PackedRecord): RestoreSource {
    return { remote: this.remote, reader: this.#reader, blockKey, partials: this.partials };
  }
}
