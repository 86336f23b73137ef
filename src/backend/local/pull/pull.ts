import { dirname, join } from "node:path";
import type { Contents } from "../../../archive/contents.js";
import type { Descriptor } from "../../../artifact/descriptor.js";
import { hexOf } from "../../../artifact/digest.js";
import { type StoredSnapshot, titleOf } from "../../../artifact/directory.js";
import { checkCovered, checkExpected, parseExpected, type Pin } from "../../../artifact/expect.js";
import { checkNewName } from "../../../artifact/names.js";
import type { Disk } from "../../../disk/disk.js";
import { withSources } from "../../../disk/source-file.js";
import { SnapshotIntegrityError } from "../../../errors.js";
import { canonicalPath } from "../../../index/outside.js";
import { loadCatalog } from "../../../index/refresh.js";
import type { Home } from "../../../msb/home.js";
import { withLock } from "../../../os/lock.js";
import type { OperationOptions } from "../../../progress.js";
import { chainOf, type RemoteSnapshot, REPAIR_HINT, unlessDamaged, withArchive } from "../../../remote/layout.js";
import { lookUp } from "../../../remote/look-up.js";
import { pushDigestOf } from "../../../remote/push-digest.js";
import { withStore } from "../../../remote/storage/location.js";
import type { Store } from "../../../remote/storage/storage.js";
import type { PullOptions } from "../../../remote/types.js";
import { onlyFile, scanBlocks } from "../../../store/outgoing.js";
import { alreadyExists, occupantOf } from "../../../store/publish.js";
import type { SnapshotRecord } from "../../backend.js";
import { recordOf } from "../../record.js";
import { load } from "../load/load.js";
import { markUsed } from "../push/used.js";
import { gather } from "../save/gather.js";
import { claimedContent, ImagePull } from "./image.js";
import { withRebuilt } from "./rebuild.js";

/** What the expected digest pins. `image` is a content digest. */
interface Pinned {
  readonly pin: Pin;
  readonly image: string | null;
}

export function pull(home: Home, remote: string, reference: string, options: PullOptions): Promise<SnapshotRecord> {
  return withStore(remote, options.signal, async (store) => {
    if (options.name !== undefined) checkNewName(options.name);
    const expected = parseExpected(options.expect);
    const { record, name } = await lookUp(store, reference);
    const pinned = await pinnedBy(expected, store, { ...record, name: name ?? record.name }, options);
    // Callers in one home share one download. Lock files are never deleted, so there are only 256.
    const lock = join(home.state, "pulls", `${hexOf(record.digest).slice(0, 2)}.lock`);
    const work = (): Promise<SnapshotRecord> =>
      new Pull(home, store, pinned, options).run(record, options.name ?? name);
    const pulled = await withLock(lock, work, { signal: options.signal });
    await markUsed(home, store.location);
    return pulled;
  });
}

/** Fails unless the remote's records claim what was expected. The bytes are held to those claims as they arrive. */
async function pinnedBy(
  expected: string | null,
  store: Store,
  record: RemoteSnapshot,
  options: OperationOptions,
): Promise<Pinned> {
  const withoutImage = pushDigestOf({ ...record, image: null });
  const leavesImageOut = [null, record.digest, withoutImage].includes(expected);
  const image = leavesImageOut ? null : await claimedContent(store, record.image.manifestDigest, options);
  return { pin: checkExpected(expected, record.digest, pushDigestOf({ ...record, image })), image };
}

/** Data comes before what points to it: each base, the image, and last the snapshot. */
class Pull {
  readonly #notes: string[] = [];
  readonly #operation: OperationOptions;
  readonly #allowUnrecorded: boolean;
  readonly #image: ImagePull | null;

  constructor(
    private readonly home: Home,
    private readonly store: Store,
    private readonly pinned: Pinned,
    private readonly options: PullOptions,
  ) {
    this.#operation = { signal: options.signal, onProgress: options.onProgress };
    this.#allowUnrecorded = pinned.pin === null || options.allowUnrecorded === true;
    const terms = { pinned: pinned.image, allowUnrecorded: this.#allowUnrecorded };
    this.#image = options.image === false ? null : new ImagePull(home, store, terms, this.#operation);
  }

  /** With no name `asked` for, a copy under any name will do. */
  async run(head: RemoteSnapshot, asked: string | null): Promise<SnapshotRecord> {
    const { home, store } = this;
    const copies = await this.#copiesOf(head);
    const copy = copies.find((each) => asked === null || each.name === asked);
    const name = copy ? null : (asked ?? head.name);
    if (name !== null) this.#checkFree(name);

    if (copy && (await this.#hasDisk(copy, head))) {
      await this.#getImage(copy.descriptor as Descriptor);
      return { ...recordOf(copy), notes: [...this.#notes, `${titleOf(copy)} was here already`] };
    }
    const ancestors = (await chainOf(store, head, (base) => this.#hasBase(base))).slice(0, -1);
    // Only to fail before the download: the record's word for the image installs nothing.
    await this.#image?.source(head.image);

    // Which ancestors a delta needs is the remote's choice, so no digest covers them.
    for (const base of this.#allowUnrecorded ? ancestors : []) {
      const { notes = [] } = await this.#load(base, await this.#nameless(base));
      this.#notes.push(`pulled its ancestor ${base.digest}, since it is stored as a delta`, ...notes);
    }
    const headName = asked ?? name ?? (await this.#nameless(head));
    const loaded = await withRebuilt(home, store, this.#allowUnrecorded ? [] : ancestors, this.#operation, (base) =>
      this.#load(head, headName, base, (descriptor) => this.#admitHead(descriptor)),
    );
    return { ...loaded, notes: [...this.#notes, ...(loaded.notes ?? [])] };
  }

  /** A damaged copy is repaired where it is. A new one takes no name from its archive, which could be another snapshot's. */
  async #nameless(record: RemoteSnapshot): Promise<string | undefined> {
    const hex = hexOf(record.digest);
    const folder = dirname(canonicalPath(this.home, join(this.home.snapshots, hex)));
    return (await this.#copiesOf(record)).some(({ path }) => dirname(path) === folder) ? undefined : hex;
  }

  async #admitHead(descriptor: Descriptor): Promise<void> {
    if (this.pinned.pin === "snapshot" && descriptor.layers.some((layer) => !layer.integrity))
      checkCovered([`the disk of ${descriptor.digest}, which has no recorded hash`], this.options);
    await this.#getImage(descriptor);
  }

  async #getImage({ image }: Descriptor): Promise<void> {
    this.#notes.push(...((await this.#image?.get(image)) ?? []));
  }

  /** `load` would find this out too, but only after the download. */
  #checkFree(name: string): void {
    checkNewName(name);
    const occupant = occupantOf(join(this.home.snapshots, name));
    if (occupant && !this.options.force)
      throw alreadyExists(occupant.path, "Pull it under another name with --name, or replace that one with --force.");
  }

  async #copiesOf({ digest }: RemoteSnapshot): Promise<StoredSnapshot[]> {
    const copies = (await loadCatalog(this.home, "read")).withIdentity(digest);
    return copies.filter(({ descriptor }) => descriptor?.digest === digest);
  }

  async #hasBase(base: RemoteSnapshot): Promise<boolean> {
    const [copy] = await this.#copiesOf(base);
    return copy !== undefined && this.#hasDisk(copy, base);
  }

  /** A digest names a descriptor, and says nothing of whether the disk beside it is still whole. */
  async #hasDisk(copy: StoredSnapshot, { root }: RemoteSnapshot): Promise<boolean> {
    const found = withSources(async (sources) => {
      const { head } = await gather(this.home, copy, sources, this.#operation);
      return scanBlocks(onlyFile(head), true, null, this.#operation);
    });
    const scanned = await unlessDamaged(found);
    if (scanned?.root === root) return true;
    if (!scanned || this.options.force) return false;
    throw new SnapshotIntegrityError(
      `${copy.path} has another disk than was pushed under its digest, and its descriptor has no hash to say which is right`,
      "Take the remote's with --force.",
    );
  }

  /** `beforeInstalling` gets the descriptor once the archive has passed every check. */
  #load(
    record: RemoteSnapshot,
    name: string | undefined,
    base?: Disk,
    beforeInstalling?: (descriptor: Descriptor) => Promise<void>,
  ): Promise<SnapshotRecord> {
    const { home, store } = this;
    const admit = async ({ snapshots: [snapshot, ...others], imageFiles }: Contents): Promise<void> => {
      if (!snapshot || others.length > 0 || imageFiles.size > 0)
        throw new SnapshotIntegrityError("The archive holds more than the one snapshot", REPAIR_HINT);
      await beforeInstalling?.(snapshot.descriptor);
    };
    const { digest: expect, root } = record;
    // What is covered is for `admit` to judge: these are only the remote's claims.
    const claims = { expect, root, allowUnrecorded: true };
    const options = { ...this.#operation, ...claims, name, force: this.options.force, base, admit };
    return withArchive(store, record, () => load(home, store.download(record.archive), undefined, options));
  }
}
