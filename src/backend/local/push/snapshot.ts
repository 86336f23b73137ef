// The push of one snapshot. Data comes before what points to it: the packs, the map, the record, and last the name.
import { isDeepStrictEqual } from "node:util";
import { smallFilesOf } from "../../../artifact/formats/formats.js";
import { checkDigest } from "../../../artifact/integrity.js";
import { checkNewName } from "../../../artifact/names.js";
import type { Sources } from "../../../disk/source-file.js";
import { SnapshotAlreadyExistsError, SnapshotIntegrityError } from "../../../errors.js";
import type { Home } from "../../../msb/home.js";
import { passOver } from "../../../pipeline/pass.js";
import { type Claim, withClaim } from "../../../remote/claims.js";
import { RemoteError, unlessDamaged } from "../../../remote/errors.js";
import { readArchivedRecord } from "../../../remote/layout-1.js";
import type { RemoteRecord } from "../../../remote/look-up.js";
import { encodeMap, readMap, type SnapshotMap } from "../../../remote/map.js";
import { readName, writeName } from "../../../remote/names.js";
import { keyOf } from "../../../remote/objects.js";
import type { FileMap } from "../../../remote/places.js";
import { pushDigestOf, rootsOf } from "../../../remote/push-digest.js";
import { blobsOf, type PackedRecord, readRecord, recordOfFields } from "../../../remote/record.js";
import type { Remote } from "../../../remote/remote.js";
import { Sender } from "../../../remote/sender.js";
import type { Stock } from "../../../remote/stock.js";
import type { PushOptions, PushResult } from "../../../remote/types.js";
import type { OutgoingSnapshot } from "../../../store/outgoing.js";
import { ImagePush, type PackedImage } from "./image.js";

/** Each but the first follows the loss of a pack that the one before built on. */
const MOST_ATTEMPTS = 12;

/** What the snapshots of one push share. */
export interface PushSession {
  readonly home: Home;
  readonly remote: Remote;
  readonly stock: Stock;
  readonly blockKey: () => Promise<string>;
}

export class SnapshotPush {
  readonly #notes = new Set<string>();
  readonly #image: ImagePush;
  /** Their sizes, by digest. */
  readonly #blobsSent = new Map<string, number>();
  #sent: PushResult["sent"] = "nothing";

  constructor(
    private readonly session: PushSession,
    private readonly snapshot: OutgoingSnapshot,
    private readonly sources: Sources,
    private readonly options: PushOptions,
  ) {
    this.#image = new ImagePush(session.home, session.remote, snapshot.descriptor.image, options);
    for (const note of snapshot.notes) this.#notes.add(note);
  }

  async run(): Promise<PushResult> {
    const { storage } = this.session.remote;
    const { digest } = this.snapshot.descriptor;
    const name = this.options.name ?? this.snapshot.name;
    if (name !== null) checkNewName(name);
    const persist = async (claim: Claim): Promise<PackedRecord> => {
      for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        const standing = await this.#attempt(name, claim);
        if (standing) return standing;
      }
      throw new RemoteError(
        `${storage.location} keeps losing what is pushed to it`,
        "Check its drive, and what else deletes there.",
      );
    };
    const record = await withClaim(storage, digest, persist, ({ message }) =>
      this.#notes.add(`could not delete its claim, which a prune will do after an hour: ${message}`),
    );
    const archiveDigest = pushDigestOf(record, name, await this.#vouchedImage(record));
    const [notes, bytesSent] = [[...this.#notes], [...this.#blobsSent.values()].reduce((sum, size) => sum + size, 0)];
    return { digest, archiveDigest, name, remote: storage.location, sent: this.#sent, base: null, bytesSent, notes };
  }

  /** Null if the remote changed under it, or turned out to be damaged. What it has sent is not sent again. */
  async #attempt(name: string | null, claim: Claim): Promise<PackedRecord | null> {
    const { options, session } = this;
    const { remote, stock } = session;
    const { storage } = remote;
    const { digest } = this.snapshot.descriptor;
    const [named, held, archived] = await Promise.all([
      name === null ? null : this.#readName(name),
      readRecord(storage, digest).catch((error: unknown) => this.#mending(error)),
      unlessDamaged(readArchivedRecord(storage, digest)),
    ]);
    if (name !== null && named && !options.force) this.#checkName(name, named);
    // After the record, so that it has all of that record's blobs.
    const [blockKey] = await Promise.all([session.blockKey(), stock.refresh()]);
    const earlier = held ?? archived;
    if (earlier) await this.#checkSameFiles(earlier);

    const { resend, signal, onProgress } = options;
    const sender = new Sender(remote, stock, claim, {
      blockKey,
      resend,
      signal,
      onProgress,
      onSent: (blob) => this.#blobsSent.set(blob.digest, blob.size),
    });
    const record = await this.#pack(name, held, blockKey, sender).finally(() => sender.close());
    if (!record || (record !== held && !(await claim.commit(record)))) return null;

    options.signal?.throwIfAborted();
    const remembering = record !== held && record.image && this.#image.isCached ? this.#image.remember(record) : null;
    try {
      if (name === null || (named === digest && (record === held || storage.kind !== "registry"))) return record;
      if (record === held) await claim.write();
      this.#checkName(name, await writeName(storage, name, record, Boolean(options.force) || named !== null));
      // A removal deletes a record and then looks for names, so one of the two sees the other.
      return (await storage.stat(keyOf("records", digest))) ? record : null;
    } finally {
      await remembering;
    }
  }

  /** Gives `held` if that is sound and has everything. Of any other record it keeps the parts that are sound. */
  async #pack(
    name: string | null,
    held: PackedRecord | null,
    blockKey: string,
    sender: Sender,
  ): Promise<PackedRecord | null> {
    const { stock, remote } = this.session;
    const { descriptor } = this.snapshot;
    const heldMap = held && stock.isSound(held.map) ? await unlessDamaged(readMap(remote.storage, held)) : null;
    const heldImage = held?.image && heldMap?.image ? { fields: held.image, map: heldMap.image } : null;
    const key = heldMap && held ? held.block_key : blockKey;
    const [keptFiles, keptImage] = await this.#soundParts(heldMap);
    if (held && !(keptFiles && (keptImage || !held.image) && blobsOf(held).every((blob) => stock.isSound(blob)))) {
      // A prune may have replaced the record since it was read.
      if ((await unlessDamaged(readRecord(remote.storage, held.digest)))?.checksum !== held.checksum) return null;
      if (!blobsOf(held).every((blob) => stock.isSound(blob)) || !heldMap) this.#noteMended();
    }

    const smallFiles = [...smallFilesOf(descriptor)];
    const canSendImage = this.options.image !== false && this.#image.isCached;
    const sendsImage = canSendImage && (!keptImage || (await this.#resendsImage(held)));
    const isWhole = held && keptFiles && (keptImage || !held.image) && stock.has(held.map);
    if (isWhole && !this.options.resend && !sendsImage && isDeepStrictEqual(held.small_files, smallFiles)) return held;

    // One record has one key, and packs under another are of no use to it.
    const mayKeep = key === blockKey;
    let image: PackedImage | null = keptImage && mayKeep ? heldImage : null;
    if (sendsImage || (canSendImage && !image)) image = await this.#packImage(blockKey, sender);
    else if (held?.image && !image)
      this.#notes.add("it no longer has its image on the remote: push it from a home that has that");
    const keeps = held && heldMap && keptFiles && mayKeep && !this.options.resend;
    const { maps, roots } = keeps ? { maps: heldMap.files, roots: rootsOf(held) } : await this.#packFiles(sender);

    this.sources.checkUnchanged();
    if (!(await sender.flush([...maps, ...(image?.map.files ?? [])]))) return null;
    const { bytes, fields, ownPacks } = encodeMap({ files: maps, image: image?.map ?? null });
    if (!keeps) this.#sent = ownPacks.every((pack) => this.#blobsSent.has(pack.digest)) ? "whole" : "delta";
    await sender.finish(fields.map, bytes);
    return recordOfFields({
      ...fields,
      digest: descriptor.digest,
      name: held?.name ?? name,
      pushed_at: new Date().toISOString(),
      small_files: smallFiles,
      files: this.snapshot.files.map(({ disk }, index) => ({ size: disk.size, root: roots[index] as string })),
      image: image?.fields ?? null,
      block_key: blockKey,
    });
  }

  /** Whether the remote still has the files, and the image, that a map describes. */
  async #soundParts(map: SnapshotMap | null): Promise<[boolean, boolean]> {
    const { stock } = this.session;
    return map
      ? [await stock.bears(map.files), map.image !== null && (await stock.bears(map.image.files))]
      : [false, false];
  }

  /** Nothing says which of two copies of an image is right, so a sound one on the remote gives way only to its equal. */
  async #resendsImage(held: PackedRecord | null): Promise<boolean> {
    const content = held?.image?.content ?? null;
    return Boolean(this.options.resend) && content === ((await this.#image.contentHere(content)) ?? content);
  }

  async #packImage(blockKey: string, sender: Sender): Promise<PackedImage> {
    const before = this.options.resend ? null : await this.#image.sentBefore(blockKey);
    return before && (await this.session.stock.bears(before.map.files)) ? before : this.#image.send(sender);
  }

  async #packFiles(sender: Sender): Promise<{ maps: FileMap[]; roots: string[] }> {
    const maps = [];
    for (const { disk, expected, title } of this.snapshot.files) {
      const map = await sender.send(disk, "saving");
      this.sources.checkUnchanged();
      if (expected) checkDigest(expected, map.root, title);
      maps.push(map);
    }
    return { maps, roots: maps.map(({ root }) => root) };
  }

  /** Not even `resend` replaces other files under the same digest: nothing is replaced by a copy that is not proven. */
  async #checkSameFiles(earlier: RemoteRecord): Promise<void> {
    for (const [index, { disk, expected, integrity }] of this.snapshot.files.entries()) {
      const root = expected?.digest ?? (await passOver(disk, { phase: "scanning", hash: true }, this.options)).root;
      // A hash in the descriptor says which is right, and is checked as the file is sent.
      if (root === rootsOf(earlier)[index] || (integrity && this.options.resend)) continue;
      throw new SnapshotIntegrityError(
        `${this.session.remote.storage.location} has ${earlier.digest} with another disk`,
        integrity
          ? "Replace the remote's with --resend."
          : "Its descriptor has no hash to say which is right. Take the remote's with `msbsnap pull --force`, or remove that first.",
      );
    }
  }

  /** Its content digest, if this home can vouch for the remote's copy. */
  async #vouchedImage({ image, descriptor }: PackedRecord): Promise<string | null> {
    const { ref } = descriptor.image;
    if (this.options.image === false) return null;
    if (!image) {
      this.#notes.add(`its image ${ref} is not in the cache, so a host that pulls it has to get that elsewhere`);
      return null;
    }
    const content = await this.#image.contentHere(image.content);
    if (content === image.content) return content;
    const reason = content ? "the remote's copy differs from this cache's" : "this cache has no sound copy";
    this.#notes.add(`the archive digest does not cover its image ${ref}: ${reason}`);
    return null;
  }

  /** The digest that it points to. Empty for a damaged name that may be replaced. */
  async #readName(name: string): Promise<string | null> {
    try {
      return (await readName(this.session.remote.storage, name))?.digest ?? null;
    } catch (error) {
      if (error instanceof SnapshotIntegrityError && (this.options.force || this.options.resend)) return "";
      throw error;
    }
  }

  #checkName(name: string, holder: string): void {
    if (holder === this.snapshot.descriptor.digest) return;
    throw new SnapshotAlreadyExistsError(
      `The name ${name} belongs to a different snapshot on ${this.session.remote.storage.location}, ${holder}`,
      "Push it under another name with --name, or take that one with --force.",
    );
  }

  #mending(error: unknown): null {
    if (!(error instanceof SnapshotIntegrityError)) throw error;
    this.#noteMended();
    return null;
  }

  #noteMended(): void {
    this.#notes.add(`replaced the remote's damaged copy of ${this.snapshot.descriptor.digest}`);
  }
}
