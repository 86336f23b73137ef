import { obstacleOf } from "../../../artifact/convert.js";
import type { StoredSnapshot } from "../../../artifact/directory.js";
import { checkNewName } from "../../../artifact/names.js";
import { withSources } from "../../../disk/source-file.js";
import { SnapshotAlreadyExistsError, SnapshotIntegrityError } from "../../../errors.js";
import { contentDigestIn } from "../../../image/content-digest.js";
import { hasSoundFiles, ImageHealth, type ImageId } from "../../../image/health.js";
import { loadCatalog } from "../../../index/refresh.js";
import type { Home } from "../../../msb/home.js";
import {
  chainOf,
  checkArchive,
  newArchiveKey,
  readRecord,
  type RecordOf,
  type RemoteSnapshot,
  type Stored,
  unlessDamaged,
  writeRecord,
} from "../../../remote/layout.js";
import { pushDigestOf } from "../../../remote/push-digest.js";
import { withStore } from "../../../remote/storage/location.js";
import type { Store } from "../../../remote/storage/storage.js";
import type { PushOptions, PushResult } from "../../../remote/types.js";
import { onlyFile, scanBlocks } from "../../../store/outgoing.js";
import { resolveSound } from "../../../store/resolve.js";
import type { Target } from "../../backend.js";
import { recordOf } from "../../record.js";
import { type ArchivePlan, gather, type SaveRequest } from "../save/gather.js";
import { save } from "../save/save.js";
import { checkMounted, markUsed } from "./used.js";

/** A pull into an empty home rebuilds a whole disk for each delta on the way. */
const MAX_DELTAS_IN_A_ROW = 3;
const MAX_ANCESTORS_TRIED = 32;

export function push(home: Home, target: Target, remote: string, options: PushOptions): Promise<PushResult> {
  return withStore(remote, options.signal, async (store) => {
    if (!options.create) checkMounted(home, store.location);
    const result = await new Push(home, await resolveSound(home, target), store, options).run();
    await markUsed(home, store.location);
    return result;
  });
}

/** Data comes before what points to it: the image, the snapshot, and last the name. */
class Push {
  readonly #notes: string[] = [];
  readonly #operation: SaveRequest;
  #bytesSent = 0;

  constructor(
    private readonly home: Home,
    private readonly snapshot: StoredSnapshot,
    private readonly store: Store,
    private readonly options: PushOptions,
  ) {
    this.#operation = { signal: options.signal, onProgress: options.onProgress };
  }

  async run(): Promise<PushResult> {
    const { store, options } = this;
    const { plan, root } = await this.#identify(this.snapshot);
    const { digest, image } = plan.head.descriptor;
    const name = options.name ?? plan.head.name;
    if (name !== null) checkNewName(name);
    const named = name === null ? null : await this.#readName(name);
    if (named && !options.force) this.#checkName(name as string, named, digest);
    this.#notes.push(...plan.notes);

    const found = await this.#find("snapshots", digest, (record) => chainOf(store, record));
    // Not even `resend` replaces it: other snapshots may be stored as deltas against that disk.
    if (root !== ((found.sound ?? found.old)?.root ?? root)) {
      throw new SnapshotIntegrityError(
        `${store.location} has ${digest} with another disk, and its descriptor has no hash to say which is right`,
        "Take the remote's with `msbsnap pull --force`, or push to another remote.",
      );
    }
    const content = options.image === false ? null : await this.#sendImage(image);
    const record = found.sound ?? (await this.#sendSnapshot({ digest, name, root, image }, plan.bytes, found));

    options.signal?.throwIfAborted();
    if (name !== null && named?.digest !== digest) {
      const replace = Boolean(options.force) || named === undefined;
      this.#checkName(name, await writeRecord(store, "names", name, { digest }, replace), digest);
    }
    const kind = record.base ? "delta" : "whole";
    return {
      digest,
      archiveDigest: pushDigestOf({ digest, root, name, image: content }),
      name,
      remote: store.location,
      sent: found.sound ? "nothing" : kind,
      base: record.base,
      bytesSent: this.#bytesSent,
      notes: this.#notes,
    };
  }

  /** A snapshot as an archive would hold it, and the root of its disk. */
  #identify(snapshot: StoredSnapshot): Promise<{ plan: ArchivePlan; root: string }> {
    return withSources(async (sources) => {
      const plan = await gather(this.home, recordOf(snapshot), sources, this.#operation);
      const file = onlyFile(plan.head);
      const root = file.expected?.digest ?? (await scanBlocks(file, true, null, this.#operation)).root;
      return { plan, root: root as string };
    });
  }

  /** Undefined for a damaged record that may be replaced. */
  async #readName(name: string): Promise<RecordOf<"names"> | null | undefined> {
    return readRecord(this.store, "names", name).catch((error: unknown) => {
      if (!(error instanceof SnapshotIntegrityError && (this.options.force || this.options.resend))) throw error;
      return undefined;
    });
  }

  #checkName(name: string, holder: RecordOf<"names">, digest: string): void {
    if (holder.digest === digest) return;
    throw new SnapshotAlreadyExistsError(
      `The name ${name} belongs to a different snapshot on ${this.store.location}, ${holder.digest}`,
      "Push it under another name with --name, or take that one with --force.",
    );
  }

  async #find<Of extends "images" | "snapshots">(
    kind: Of,
    digest: string,
    check: (record: RecordOf<Of>) => Promise<unknown>,
  ): Promise<Found<RecordOf<Of>>> {
    let record: RecordOf<Of> | null = null;
    try {
      record = await readRecord(this.store, kind, digest);
      if (record && this.options.resend) return { sound: null, replace: true, old: record };
      if (record) await check(record);
      return { sound: record, replace: false, old: null };
    } catch (error) {
      if (!(error instanceof SnapshotIntegrityError)) throw error;
      this.#notes.push(`replaced the remote's damaged copy of ${digest}`);
      return { sound: null, replace: true, old: record };
    }
  }

  /** Once for all the snapshots that use it. Gives its content digest, if this home can vouch for the remote's copy. */
  async #sendImage(id: ImageId): Promise<string | null> {
    const { ref, manifestDigest: digest } = id;
    const health = new ImageHealth(this.home);
    // Looked at anew each time, since an upload remembers hashes.
    const contentHere = async (elsewhere: string | null): Promise<string | null> => {
      const cached = hasSoundFiles(health.quickFault(id)) ? health.find(id) : null;
      return cached && contentDigestIn(this.home, cached, elsewhere, this.#operation);
    };
    const files = health.find(id)?.files;
    let record: RecordOf<"images"> | null;
    if (files) {
      const found = await this.#find("images", digest, (each) => checkArchive(this.store, each));
      record = found.sound;
      if (!record) {
        // An archive has to hold a snapshot: a delta against itself takes no room.
        const bytes = files.reduce((sum, { stats }) => sum + Number(stats.size), 0);
        const archive = await this.#upload("images", digest, bytes, {
          withImage: true,
          since: this.snapshot,
        });
        record = await this.#commit(
          "images",
          { digest, content: (await contentHere(null)) ?? undefined, ...archive },
          found,
        );
      }
    } else {
      record = await unlessDamaged(readRecord(this.store, "images", digest));
    }
    if (!record) {
      this.#notes.push(`its image ${ref} is not in the cache, so a host that pulls it has to get that elsewhere`);
      return null;
    }
    const content = await contentHere(record.content ?? null);
    if (content !== null && content === (record.content ?? content)) return content;
    const reason = content ? "the remote's copy differs from this cache's" : "this cache has no sound copy";
    this.#notes.push(`the archive digest does not cover its image ${ref}: ${reason}`);
    return null;
  }

  async #sendSnapshot(
    head: Omit<RemoteSnapshot, "base" | "archive" | "bytes">,
    bytes: number,
    found: Found<RemoteSnapshot>,
  ): Promise<RemoteSnapshot> {
    const base = this.options.resend ? null : await this.#chooseBase();
    // A base that is damaged here is no reason to leave a sound snapshot unsent.
    const delta = base && (await unlessDamaged(this.#upload("snapshots", head.digest, bytes, { since: base.here })));
    const archive = delta ?? (await this.#upload("snapshots", head.digest, bytes, {}));
    return this.#commit("snapshots", { ...head, base: delta && base && base.digest, ...archive }, found);
  }

  /** The nearest ancestor that has the same disk on both sides, and whose own chain on the remote is whole and short. */
  async #chooseBase(): Promise<{ here: StoredSnapshot; digest: string } | null> {
    const catalog = await loadCatalog(this.home, "read");
    let here = catalog.parentOf(this.snapshot);
    for (let tried = 0; here && tried < MAX_ANCESTORS_TRIED; here = catalog.parentOf(here), tried++) {
      const digest =
        here.fault || (here.descriptor && obstacleOf(here.descriptor))
          ? null
          : await unlessDamaged(this.#digestAsBase(here));
      if (digest) return { here, digest };
    }
    return null;
  }

  async #digestAsBase(ancestor: StoredSnapshot): Promise<string | null> {
    // Only a conversion changes the digest. Otherwise the disk is not read until the remote is known to have it.
    const converted = ancestor.descriptor?.generation === "0.6" ? null : await this.#identify(ancestor);
    const digest = (converted?.plan.head ?? ancestor).descriptor?.digest as string;
    const record = await readRecord(this.store, "snapshots", digest);
    if (!record || (await chainOf(this.store, record)).length > MAX_DELTAS_IN_A_ROW) return null;
    return (converted ?? (await this.#identify(ancestor))).root === record.root ? digest : null;
  }

  /** `bytes` is the most data that the archive can hold. */
  async #upload(
    kind: "images" | "snapshots",
    digest: string,
    bytes: number,
    what: SaveRequest,
  ): Promise<Omit<Stored, "digest">> {
    const [target, request] = [this.snapshot, { ...what, ...this.#operation }];
    const archive = newArchiveKey(kind, digest);
    const { archiveBytes } = await this.store.upload(archive, bytes, (out) => save(this.home, target, out, request));
    this.#bytesSent += archiveBytes;
    return { archive, bytes: archiveBytes };
  }

  /** Publishes a record, and deletes the archive that this leaves unused: the one it replaces, or its own if it lost a race. */
  async #commit<Of extends "images" | "snapshots">(
    kind: Of,
    record: RecordOf<Of>,
    { replace, old }: Found<RecordOf<Of>>,
  ): Promise<RecordOf<Of>> {
    const standing = await writeRecord(this.store, kind, record.digest, record, replace);
    const unused = standing.archive === record.archive ? old : record;
    if (unused)
      await this.store.remove(unused.archive).catch(() => this.#notes.push(`could not delete ${unused.archive}`));
    return standing;
  }
}

/** What the remote has under one digest. */
interface Found<Entry> {
  /** The record, if nothing needs to be sent. */
  readonly sound: Entry | null;
  readonly replace: boolean;
  readonly old: Entry | null;
}
