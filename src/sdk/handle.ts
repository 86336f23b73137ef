import { owningStream } from "../archive/streams.js";
import type { Backend, Condition, Labels, RemoveOptions, SnapshotRecord, SnapshotScope } from "../backend/backend.js";
import type { ArchiveOutput } from "../archive/types.js";
import { InvalidArgumentError } from "../errors.js";
import { removeSnapshot } from "./remove.js";
import { saveArchive, type SaveOpts } from "./save.js";
import type { Snapshot } from "./snapshot.js";
import { bindings } from "./target.js";

type Opener = (handle: SnapshotHandle) => Promise<Snapshot>;

/** What a backend knew of a snapshot when the handle was made. */
export class SnapshotHandle {
  readonly digest: string;
  /** Null for a snapshot that is stored under its digest. */
  readonly name: string | null;
  /** Its group of msb 0.7, and whether the group's name stands for it. */
  readonly group: string | null;
  readonly head: boolean;
  readonly parentDigest: string | null;
  readonly scope: SnapshotScope;
  readonly imageRef: string;
  readonly format: "raw" | "qcow2";
  /** The disk's apparent size. */
  readonly sizeBytes: bigint | null;
  readonly createdAt: Date;
  readonly reference: string;
  readonly referenceKind: "id" | "path";
  /** The artifact directory. For a managed cloud snapshot, which has none, it is the id. */
  readonly path: string;
  readonly labels: Labels;
  readonly pinned: boolean;
  readonly condition: Condition;
  /** Why it is not `ready`, or null. A damaged snapshot can still be removed. */
  readonly damage: string | null;
  /** What `load()` has to say, such as a conversion or an installed image. */
  readonly notes: readonly string[];
  readonly #record: SnapshotRecord;
  readonly #opener: Opener | null;

  /** @internal A handle with no `opener` is read-only. */
  constructor(backend: Backend, record: SnapshotRecord, opener: Opener | null) {
    this.digest = record.digest;
    this.name = record.name;
    this.group = record.group;
    this.head = record.head;
    this.parentDigest = record.parent;
    this.scope = record.scope;
    this.imageRef = record.imageRef;
    this.format = record.format;
    this.sizeBytes = record.sizeBytes === null ? null : BigInt(record.sizeBytes);
    this.createdAt = new Date(record.createdAt);
    this.reference = record.reference;
    this.referenceKind = record.referenceKind;
    this.path = record.reference;
    this.labels = record.labels;
    this.pinned = record.pinned;
    this.condition = record.condition;
    this.damage = record.damage;
    this.notes = record.notes ?? [];
    this.#record = record;
    this.#opener = opener;
    bindings.set(this, { backend, record });
  }

  async open(): Promise<Snapshot> {
    return this.#live()(this);
  }

  async remove(opts: RemoveOptions = {}): Promise<void> {
    this.#live();
    await removeSnapshot(this, opts);
  }

  async saveTo(out: ArchiveOutput, opts?: SaveOpts): Promise<void> {
    await owningStream(out, async () => {
      this.#live();
      await saveArchive(this, out, opts);
    });
  }

  /** Everything known about it, as plain data. */
  toJSON(): SnapshotRecord {
    return { ...this.#record, labels: this.labels };
  }

  #live(): Opener {
    if (this.#opener) return this.#opener;
    throw new InvalidArgumentError("A handle from Snapshot.list() is read-only", "Get a live one with Snapshot.get().");
  }
}
