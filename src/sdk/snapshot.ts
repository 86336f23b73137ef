import { owningStream } from "../archive/streams.js";
import type {
  Backend,
  Labels,
  ListOptions,
  NoteOptions,
  RemoveOptions,
  SnapshotRecord,
  SnapshotScope,
} from "../backend/backend.js";
import type { ArchiveInput, ArchiveOutput } from "../archive/types.js";
import type { LoadOptions } from "../backend/local/load/types.js";
import type { SnapshotVerifyReport } from "../backend/local/verify/types.js";
import { operations } from "../backend/local/operations.js";
import type { OperationOptions } from "../progress.js";
import { SnapshotBuilder } from "./builder.js";
import { SnapshotHandle } from "./handle.js";
import { checkArgument, checkOptions, type OptionKinds } from "./options.js";
import { removeSnapshot } from "./remove.js";
import { saveArchive, type SaveOpts } from "./save.js";
import { bindings, type SnapshotRef, withBackend, withHome, withLocalTarget, withTarget } from "./target.js";

/** @internal */
export const LOAD_OPTIONS: OptionKinds<LoadOptions> = {
  name: "text",
  msb: "text",
  group: "text",
  setHead: "flag",
  force: "flag",
  verify: "flag",
  expect: "text",
  allowUnrecorded: "flag",
  maxWindowLog: "number",
};

/** A snapshot whose metadata has been validated. It keeps the backend that made it. */
export class Snapshot {
  readonly #record: SnapshotRecord;

  /** @internal */
  constructor(backend: Backend, record: SnapshotRecord) {
    this.#record = record;
    bindings.set(this, { backend, record });
  }

  /** Without a name, one is made up, as msb 0.7 does. */
  static builder(name?: string): SnapshotBuilder {
    return new SnapshotBuilder(name, (backend, record) => new Snapshot(backend, record));
  }

  /** Checks the descriptor and the disk's size. Only `verify()` reads the disk. */
  static open(pathOrName: SnapshotRef): Promise<Snapshot> {
    return withTarget(pathOrName, async (backend, target) => new Snapshot(backend, await backend.open(target)));
  }

  static get(nameOrDigest: string): Promise<SnapshotHandle> {
    return withTarget(
      nameOrDigest,
      async (backend, target) => new SnapshotHandle(backend, await backend.get(target), Snapshot.open),
    );
  }

  /** Newest first. The handles are read-only: `get` gives a live one. */
  static list(opts: ListOptions = {}): Promise<SnapshotHandle[]> {
    return withBackend(async (backend) => {
      checkOptions(opts, { labels: "labels" });
      return (await backend.list(opts)).map((record) => new SnapshotHandle(backend, record, null));
    });
  }

  /** The snapshots directly under `dir`, without the index. Other entries, and damaged snapshots, are left out. */
  static listDir(dir: string): Promise<Snapshot[]> {
    return withBackend(async (backend) => {
      await backend.home("listDir");
      checkArgument("The folder", dir, "text");
      const { listFolder } = await operations.list();
      return (await listFolder(dir)).filter((record) => !record.damage).map((record) => new Snapshot(backend, record));
    });
  }

  static remove(pathOrName: SnapshotRef, opts: RemoveOptions = {}): Promise<void> {
    return removeSnapshot(pathOrName, opts);
  }

  /** Rebuilds the index, and adds the snapshots under `dir` to it. Gives how many that folder holds. */
  static reindex(dir?: string, opts: NoteOptions = {}): Promise<number> {
    return withHome("reindex", async (home) => {
      if (dir !== undefined) checkArgument("The folder", dir, "text");
      checkOptions(opts, { onNote: "function" });
      return (await operations.list()).reindex(home, dir, opts.onNote);
    });
  }

  static async save(nameOrPath: SnapshotRef, out: ArchiveOutput, opts?: SaveOpts): Promise<void> {
    await saveArchive(nameOrPath, out, opts);
  }

  /** Checks the whole archive, then installs it under `dest`, by default the home's snapshots folder. */
  static load(archive: ArchiveInput, dest?: string, opts: LoadOptions = {}): Promise<SnapshotHandle> {
    return owningStream(archive, () =>
      withBackend(async (backend) => {
        const home = await backend.home("load");
        checkArgument("The archive", archive, "input");
        if (dest !== undefined) checkArgument("The destination", dest, "text");
        checkOptions(opts, LOAD_OPTIONS);
        const { load } = await operations.load();
        return new SnapshotHandle(backend, await load(home, archive, dest, opts), Snapshot.open);
      }),
    );
  }

  /** What `Sandbox.builder().fromSnapshot()` takes: a path locally, an id for a managed cloud snapshot. */
  get reference(): string {
    return this.#record.reference;
  }

  get referenceKind(): "id" | "path" {
    return this.#record.referenceKind;
  }

  /** The artifact directory. For a managed cloud snapshot, which has none, it is the id. */
  get path(): string {
    return this.#record.reference;
  }

  get name(): string | null {
    return this.#record.name;
  }

  get digest(): string {
    return this.#record.digest;
  }

  /** The disk's apparent size. */
  get sizeBytes(): bigint {
    return BigInt(this.#record.sizeBytes ?? 0);
  }

  get imageRef(): string {
    return this.#record.imageRef;
  }

  get imageManifestDigest(): string {
    return this.#record.imageManifestDigest;
  }

  get format(): "raw" | "qcow2" {
    return this.#record.format;
  }

  get scope(): SnapshotScope {
    return this.#record.scope;
  }

  get fstype(): string {
    return this.#record.fstype;
  }

  get parent(): string | null {
    return this.#record.parent;
  }

  /** RFC 3339, in UTC, with up to nine fraction digits. */
  get createdAt(): string {
    return this.#record.createdAt;
  }

  /** Sorted by key. */
  get labels(): Labels {
    return this.#record.labels.map(([key, value]) => [key, value]);
  }

  get sourceSandbox(): string | null {
    return this.#record.sourceSandbox;
  }

  /** What `create()` has to say, such as why it copied a disk's free space too. */
  get notes(): readonly string[] {
    return this.#record.notes ?? [];
  }

  [Symbol.for("nodejs.util.inspect.custom")](
    _depth: number,
    options: object,
    inspect: (value: object, options: object) => string,
  ): string {
    const { name, digest, path, imageRef, parent, createdAt } = this;
    const labels = Object.fromEntries(this.labels);
    return `Snapshot ${inspect({ name, digest, path, imageRef, parent, createdAt, labels }, options)}`;
  }

  /** Everything known about it, as plain data. */
  toJSON(): SnapshotRecord {
    return structuredClone(this.#record);
  }

  async saveTo(out: ArchiveOutput, opts?: SaveOpts): Promise<void> {
    await saveArchive(this, out, opts);
  }

  /** Hashes the disk, and rejects with `SnapshotIntegrityError` if that differs from the recorded hash. */
  verify(opts: OperationOptions = {}): Promise<SnapshotVerifyReport> {
    return withLocalTarget("verify", this, async (home, target) => {
      checkOptions(opts, {});
      return (await operations.verify()).verify(home, target, opts);
    });
  }
}
