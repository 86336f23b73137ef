// Reads an archive once, from start to end, hashing each member as it passes. contents.ts judges the result.
import { checkHasDisk } from "../artifact/convert.js";
import { type Descriptor, filesOf, type LargeFile, MERKLE } from "../artifact/descriptor.js";
import { sha256Of } from "../artifact/digest.js";
import { passWithSha, shaAlgorithmOf } from "../artifact/integrity.js";
import { parseDescriptor } from "../artifact/parse.js";
import { type Disk, overlay } from "../disk/disk.js";
import { VOLUME_MERKLE } from "../disk/units.js";
import { MsbsnapError, UnsupportedError } from "../errors.js";
import { HEAD_BYTES, keepHead } from "../image/erofs-form.js";
import type { Batch } from "../pipeline/batch.js";
import { Actor, lanesFor } from "../pool/threads.js";
import type { OperationOptions } from "../progress.js";
import { archiveDigestOf } from "./archive-digest.js";
import { damagedArchive, metAt, quoted, refusedMember } from "./damage.js";
import { copiedFrom } from "./delta/copies.js";
import { type DeltaHeader, parseDeltaHeader } from "./delta/header.js";
import { copiesPathBeside, deltaPath } from "./delta/paths.js";
import { type InputOptions, withReader } from "./input.js";
import { MAX_INVENTORY_BYTES, parseInventory } from "./inventory.js";
import {
  convertedPath,
  INVENTORY_PATH,
  isFirstMember,
  isLarge,
  isSnapshotFile,
  kindOf,
  type MemberKind,
  pathsBeside,
  payloadPath,
} from "./layout.js";
import { MemberLimits } from "./limits.js";
import type { ReadWorker } from "./read-worker.js";
import { diskOf, type Member, storedSizeOf } from "./tar/format.js";
import { transportDigestOf, TransportWorker } from "./transport.js";
import type { ArchiveInput } from "./types.js";

const SKIP_BYTES = 1 << 20;

export interface Received {
  readonly path: string;
  readonly kind: MemberKind;
  readonly size: number;
  readonly storedSize: number;
  readonly transport: string;
  /** The Merkle root, and the SHA digest or the root of a volume's own kind, where they were computed. */
  readonly root: string | null;
  readonly sha: string | null;
  /** A small member's content. */
  readonly bytes: Buffer | null;
  /** The start of an image file, where the plan asks for it. */
  readonly head?: Buffer;
  /** Where a large member was written. */
  readonly file: string | null;
}

export interface ReceivedArchive {
  readonly members: ReadonlyMap<string, Received>;
  /** By the descriptor's path. */
  readonly descriptors: ReadonlyMap<string, Descriptor>;
  readonly delta: DeltaHeader | null;
  /** The archive digest. */
  readonly digest: string;
}

export interface ReceivePlan {
  readonly phase: string;
  /** `merkle` gives the root of each disk that records one or is written. `all` adds the recorded SHA hashes. */
  readonly hashes: "none" | "merkle" | "all";
  /** Keep the start of each image file, to judge the form of one that is not written. */
  readonly imageHeads?: boolean;
  /** The descriptors from an earlier reading, for an archive that has a disk before its descriptor. */
  readonly descriptors?: ReadonlyMap<string, Descriptor>;
  /** The file to write a large member to, or null to drop it. `owner` is known if its descriptor has passed. */
  readonly destination: (
    kind: MemberKind,
    member: Member,
    owner?: Descriptor,
    file?: LargeFile,
  ) => Promise<string | null>;
  /** The disk that a delta applies to, or null to check only the delta's own bytes. */
  readonly deltaBase: (delta: DeltaHeader) => Promise<Disk | null>;
}

export function receive(
  input: ArchiveInput,
  plan: ReceivePlan,
  options: InputOptions & OperationOptions,
): Promise<ReceivedArchive> {
  return withReader(input, options, (reader) => new Receiver(reader, plan, options).run());
}

export function checkSize({ path, size }: Pick<Member, "path" | "size">, { fileSize }: LargeFile): void {
  if (size !== (fileSize ?? size)) throw damagedArchive(`${path} has ${size} bytes, not the recorded ${fileSize}`);
}

type Content = Pick<Received, "transport" | "root" | "sha" | "bytes" | "head" | "file">;

class Receiver {
  readonly #members = new Map<string, Received>();
  readonly #descriptors = new Map<string, Descriptor>();
  readonly #expected = new Map<string, { descriptor: Descriptor; layer: LargeFile }>();
  #delta: DeltaHeader | null = null;
  #base: Disk | null = null;
  readonly #limits = new MemberLimits();
  #place = "";

  constructor(
    private readonly reader: Actor<ReadWorker>,
    private readonly plan: ReceivePlan,
    private readonly options: OperationOptions,
  ) {
    for (const [path, descriptor] of plan.descriptors ?? []) this.#expect(path, descriptor);
  }

  async run(): Promise<ReceivedArchive> {
    try {
      for (let member = await this.reader.call("next"); member; member = await this.reader.call("next")) {
        this.#place = `in the member ${quoted(member.path)}`;
        await this.#receive(member);
        this.#place = `after the member ${quoted(member.path)}`;
      }
    } catch (error) {
      throw this.#place ? metAt(error, this.#place) : error;
    }
    const digest = archiveDigestOf([...this.#members.values()].map((member) => member.transport));
    return { members: this.#members, descriptors: this.#descriptors, delta: this.#delta, digest };
  }

  async #receive(member: Member): Promise<void> {
    const { path, size } = member;
    const kind = kindOf(path) ?? (this.#expected.has(path) ? "file-payload" : null);
    if (!kind) {
      await this.#checkNotNewer(member);
      throw refusedMember(path, "is no part of a snapshot");
    }
    // msb 0.7 repeats a layer for each snapshot that shares it.
    const first = this.#members.get(path);
    const mayRepeat = kind === "file-payload" && path.startsWith("layers/") && this.#descriptors.size > 1;
    if (first && mayRepeat && (await this.#large(member, kind, true)).transport === first.transport) return;
    if (first) throw refusedMember(path, "is there twice");
    this.#limits.admit(path, kind, size);
    const content = isLarge(kind) ? await this.#large(member, kind) : await this.#small(member, kind);
    this.#members.set(path, { path, kind, size, storedSize: storedSizeOf(member), ...content });
  }

  /** After the start that msb writes, a strange member may belong to a newer format. Only the inventory, at the end, can tell. */
  async #checkNotNewer(strange: Member): Promise<void> {
    const [first = ""] = this.#members.keys();
    try {
      let listing = this.#members.get(INVENTORY_PATH)?.bytes;
      let member = isFirstMember(first) ? strange : null;
      for (; member && !listing; member = await this.reader.call("next")) {
        const stored = storedSizeOf(member);
        if (member.path === INVENTORY_PATH && stored <= MAX_INVENTORY_BYTES)
          listing = Buffer.from(await this.reader.call("read", stored));
        else
          for (let left = stored; left > 0; left -= SKIP_BYTES)
            await this.reader.call("read", Math.min(left, SKIP_BYTES));
      }
      if (listing) parseInventory(listing);
    } catch (error) {
      if (error instanceof UnsupportedError || !(error instanceof MsbsnapError)) throw error;
    }
  }

  async #small(member: Member, kind: MemberKind): Promise<Content> {
    const { path, size } = member;
    const where = `The archive's ${path}`;
    if (storedSizeOf(member) !== size) throw refusedMember(path, "has holes, and should be text");
    const bytes = Buffer.from(await this.reader.call("read", size));

    if (kind === "snapshot-descriptor") {
      const descriptor = parseDescriptor(bytes, where);
      // Now, because its other members would look like damage. A memory snapshot of 0.6 has none.
      if (descriptor.generation !== "0.6") checkHasDisk(descriptor, descriptor.id);
      this.#descriptors.set(path, descriptor);
      this.#expect(path, descriptor);
    } else if (kind === "delta-header") {
      this.#delta = parseDeltaHeader(bytes);
      this.#base = await this.plan.deltaBase(this.#delta);
    }
    return { bytes, transport: transportDigestOf(kind, member, bytes), sha: sha256Of(bytes), root: null, file: null };
  }

  async #large(member: Member, kind: MemberKind, isRepeat = false): Promise<Content> {
    const { path } = member;
    const { plan, options } = this;
    const { descriptor, layer } = this.#expected.get(path) ?? {};
    if (layer) checkSize(member, layer);
    if (kind === "file-delta" && !(this.#delta && descriptor))
      throw refusedMember(path, "comes before what describes it: a delta cannot be repacked");
    const isImage = kind === "image-object";

    const isWhole = isSnapshotFile(kind) && kind !== "file-delta";
    const stored = diskOf(member);
    const base = kind === "file-delta" ? this.#takenFromBase(member) : null;
    const file = isRepeat ? null : await plan.destination(kind, member, descriptor, layer);
    const wantsRoot = file !== null || !layer || layer.integrity?.algorithm === MERKLE;
    // What is written needs its usual root, and is then checked from the file.
    const domain = file === null && layer?.integrity?.algorithm === VOLUME_MERKLE ? VOLUME_MERKLE : undefined;
    const hash = base !== null || (isWhole && plan.hashes !== "none" && (wantsRoot || domain !== undefined));
    const wantsSha = plan.hashes === "all" && (isWhole || base !== null);
    const algorithm = isImage ? "sha256" : shaAlgorithmOf(wantsSha ? layer?.integrity : null);

    const job = { kind, member, streamedOnly: true };
    const transport = Actor.start(lanesFor(storedSizeOf(member))[0], TransportWorker, job, options.signal);
    try {
      const before = [
        (batch: Batch) => this.reader.call("fill", batch),
        (batch: Batch) => transport.call("update", batch),
      ];
      const head = isImage && plan.imageHeads ? Buffer.alloc(Math.min(HEAD_BYTES, member.size)) : undefined;
      const after = head && [(batch: Batch) => keepHead(head, batch)];
      const pass = { phase: isImage ? `${plan.phase} image` : plan.phase, hash, domain, copyTo: file, before, after };
      const { root, sha } = await passWithSha(base ? overlay(base, stored) : stored, pass, algorithm, options);
      const hashes = domain ? { root: null, sha: root } : { root, sha };
      return { transport: await transport.call("digest"), ...hashes, file, head, bytes: null };
    } finally {
      await transport.stop();
    }
  }

  #takenFromBase({ path, size }: Member): Disk | null {
    if (!this.#base || this.#delta?.version === 1) return this.#base;
    const copies = this.#members.get(copiesPathBeside(path));
    return copies?.bytes ? copiedFrom(this.#base, copies.path, copies.bytes, size) : { size, pieces: [] };
  }

  #expect(descriptorAt: string, descriptor: Descriptor): void {
    for (const [index, layer] of filesOf(descriptor).entries()) {
      const listed = [
        payloadPath(descriptor, layer),
        ...(index === 0 ? [convertedPath(descriptor)] : []),
        ...(this.#delta ? [deltaPath(this.#delta, descriptor, layer)] : []),
      ];
      for (const path of [...listed, ...pathsBeside(descriptorAt, descriptor, layer)])
        this.#expected.set(path, { descriptor, layer });
    }
  }
}
