// Describes what a remote holds in the shapes that a home's snapshots have.
import { type Descriptor, hasLabels } from "../../../artifact/descriptor.js";
import { type MsbsnapError, SnapshotNotFoundError } from "../../../errors.js";
import type { Home } from "../../../msb/home.js";
import type { OperationOptions } from "../../../progress.js";
import { faultOf, type Holding, readHoldings } from "../../../remote/holdings.js";
import { archivedDescriptor, ARCHIVES, readArchivedImage } from "../../../remote/layout-1.js";
import { checkPresent, findAmong, withStandingRecord } from "../../../remote/look-up.js";
import { damagedBlob, listBlobs } from "../../../remote/objects.js";
import { inParallel } from "../../../remote/parallel.js";
import { blobsOf } from "../../../remote/record.js";
import { type Remote, withRemote } from "../../../remote/remote.js";
import type { ListOptions, SnapshotRecord } from "../../backend.js";
import { newestFirst, recordOf } from "../../record.js";
import { Lineage } from "./lineage.js";
import type { RemoteSnapshot, RemoteUsage } from "./types.js";

const AT_A_TIME = 4;

export interface Described {
  readonly holding: Holding;
  readonly descriptor: Descriptor | null;
  readonly fault: MsbsnapError | null;
}

/** A remote at one moment. */
export class RemoteCatalog {
  readonly lineage: Lineage<Described>;

  private constructor(
    private readonly remote: Remote,
    readonly all: readonly Described[],
    /** Of all its blobs. Empty for a registry. */
    readonly blobSizes: ReadonlyMap<string, number>,
  ) {
    this.lineage = new Lineage(all, ({ descriptor }) => descriptor);
  }

  static async read(remote: Remote, options: OperationOptions): Promise<RemoteCatalog> {
    const { storage } = remote;
    await storage.checkExists();
    const holdings = await readHoldings(storage);
    const [sizes, damaged] = await Promise.all([listBlobs(storage), remote.damagedBlobs()]);
    const described = await inParallel(holdings, AT_A_TIME, async (holding): Promise<Described | null> => {
      const { packed, archived, fault } = holding;
      const first = packed ?? archived;
      let descriptor = packed?.descriptor ?? null;
      if (fault || !first) return { holding, descriptor, fault };
      try {
        await withStandingRecord({ storage }, first, async (record) => {
          descriptor = record.layout === 2 ? record.descriptor : await archivedDescriptor(storage, record, options);
          // A registry keeps whatever a record names.
          if (storage.kind !== "registry") await checkPresent(storage, record, record === first ? sizes : undefined);
          const noted = record.layout === 2 && blobsOf(record).find(({ digest }) => damaged.has(digest));
          if (noted) throw damagedBlob(storage, noted, "it failed a check when it was last read");
        });
        return { holding, descriptor, fault: null };
      } catch (error) {
        return error instanceof SnapshotNotFoundError ? null : { holding, descriptor, fault: faultOf(error) };
      }
    });
    return new RemoteCatalog(
      remote,
      described.filter((each) => each !== null),
      sizes,
    );
  }

  get holdings(): Holding[] {
    return this.all.map(({ holding }) => holding);
  }

  find(reference: string): { described: Described; name: string | null } {
    const { holding, name } = findAmong(this.remote.storage, this.holdings, reference);
    return { described: this.all.find((each) => each.holding === holding) as Described, name };
  }

  /** One for each name, as copies have at home, or one with no name. Newest first. */
  rows(): Array<{ described: Described; snapshot: SnapshotRecord }> {
    return this.all
      .flatMap((described) => {
        const { names } = described.holding;
        return (names.length > 0 ? names : [null]).map((name) => ({
          described,
          snapshot: this.recordOf(described, name),
        }));
      })
      .toSorted((a, b) => newestFirst(a.snapshot, b.snapshot));
  }

  /** Its reference is what `pull` and the other calls take with this remote. */
  recordOf(described: Described, name: string | null = described.holding.names[0] ?? null): SnapshotRecord {
    const { holding, descriptor, fault } = described;
    const allocatedBytes = holding.packed?.data_bytes ?? null;
    const record = recordOf({
      path: name ?? holding.digest,
      name,
      descriptor,
      fault: fault ?? undefined,
      allocatedBytes,
    });
    const parent = this.lineage.parentOf(described)?.holding.digest ?? record.parent;
    return { ...record, digest: holding.digest, referenceKind: "id", parent };
  }
}

function withCatalog<Result>(
  home: Home,
  location: string,
  options: OperationOptions,
  work: (catalog: RemoteCatalog, remote: Remote) => Result | Promise<Result>,
): Promise<Result> {
  return withRemote(home, location, options.signal, async (remote) =>
    work(await RemoteCatalog.read(remote, options), remote),
  );
}

export function listRemote(
  home: Home,
  location: string,
  options: ListOptions & OperationOptions,
): Promise<SnapshotRecord[]> {
  return withCatalog(home, location, options, (catalog) =>
    catalog.rows().flatMap(({ snapshot }) => (hasLabels(snapshot.labels, options.labels ?? {}) ? snapshot : [])),
  );
}

export function inspectRemote(
  home: Home,
  location: string,
  reference: string,
  options: OperationOptions,
): Promise<SnapshotRecord> {
  return withCatalog(home, location, options, (catalog) => {
    const { described, name } = catalog.find(reference);
    return catalog.recordOf(described, name ?? undefined);
  });
}

export function remoteUsage(home: Home, location: string, options: OperationOptions): Promise<RemoteUsage> {
  return withCatalog(home, location, options, async (catalog, { storage }) => {
    const sizes = new Map(catalog.blobSizes);
    for (const { packed } of storage.kind === "registry" ? catalog.holdings : [])
      for (const { digest, size } of packed ? blobsOf(packed) : []) sizes.set(digest, size);
    for await (const { key, size } of storage.list(ARCHIVES)) sizes.set(key, size);

    const snapshots = await inParallel(catalog.all, AT_A_TIME, async (described): Promise<RemoteSnapshot> => {
      const { packed, archived, archivedAtMs, names } = described.holding;
      const common = { snapshot: catalog.recordOf(described), names };
      if (packed || !archived) {
        const pushedAt = packed?.pushed_at ?? null;
        return { ...common, pushedAt, bytes: packed?.stored_bytes ?? 0, hasImage: Boolean(packed?.image), layout: 2 };
      }
      const image = await readArchivedImage(storage, archived.image.manifestDigest).catch(
        (error: unknown) => (faultOf(error), null),
      );
      const pushedAt = archivedAtMs ? new Date(archivedAtMs).toISOString() : null;
      return { ...common, pushedAt, bytes: archived.bytes + (image?.bytes ?? 0), hasImage: image !== null, layout: 1 };
    });
    return {
      remote: storage.location,
      snapshots: snapshots.toSorted((a, b) => newestFirst(a.snapshot, b.snapshot)),
      storedBytes: [...sizes.values()].reduce((sum, size) => sum + size, 0),
      unsharedBytes: snapshots.reduce((sum, { bytes }) => sum + bytes, 0),
    };
  });
}
