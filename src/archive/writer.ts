import { availableParallelism } from "node:os";
import limit from "p-limit";
import type { Integrity } from "../artifact/descriptor.js";
import { sha256Of } from "../artifact/digest.js";
import { passWithSha } from "../artifact/integrity.js";
import { type Disk, overlay, piecesOf, restrict } from "../disk/disk.js";
import { appendExtent, endOf, type Extent, subtract } from "../disk/extents.js";
import { type Batch, bytesOf } from "../pipeline/batch.js";
import type { Pass } from "../pipeline/pass.js";
import { SHALLOW } from "../pipeline/stages.js";
import { Actor, firstLaneFor, lanesFor } from "../pool/threads.js";
import type { OperationOptions } from "../progress.js";
import { archiveDigestOf } from "./archive-digest.js";
import { type Entry, inventoryText, type Packed } from "./inventory.js";
import { INVENTORY_PATH, type MemberKind } from "./layout.js";
import type { Sink } from "./output.js";
import { LARGE_BYTES } from "./queue.js";
import { denseMember, MAX_SPARSE_RUNS, memberOf, slotsOf, storedSizeOf } from "./tar/format.js";
import { transportDigestOf, TransportWorker } from "./transport.js";
import { WriteWorker } from "./write-worker.js";

/** They are zstd's own. More would pass the bound on memory where the data does not compress. */
const MOST_ZSTD_THREADS = { file: 5, stream: 3 };

export interface WriterOptions extends OperationOptions {
  /** A zstd level, null for the tuned default, or "none" for a plain tar. */
  readonly level: number | null | "none";
  /** For zstd, if fewer than usual. */
  readonly mostThreads?: number;
  /** Roughly how much will be written. */
  readonly bytes: number;
}

export interface LargeMember extends Pick<Pass, "phase" | "hash" | "onData"> {
  readonly path: string;
  readonly kind: MemberKind;
  readonly owner: string | null;
  readonly disk: Disk;
  /** The runs to store. */
  readonly map: readonly Extent[];
  /** What to record for a disk. An image file is hashed with SHA-256 as it passes. */
  readonly integrity: Integrity | null;
  /** The most runs that its map may have. */
  readonly mostRuns?: number;
}

export interface Written {
  readonly archiveBytes: number;
  readonly archiveDigest: string;
}

export class ArchiveWriter {
  readonly #entries: Entry[] = [];
  readonly #worker: Actor<WriteWorker>;

  constructor(
    private readonly sink: Sink,
    private readonly options: WriterOptions,
  ) {
    const { level, mostThreads = MOST_ZSTD_THREADS[sink.fd === null ? "stream" : "file"], bytes, signal } = options;
    const threads = bytes < LARGE_BYTES ? 0 : Math.min(availableParallelism(), mostThreads);
    const compression = level === "none" ? null : { level, threads };
    // Large files take turns, so one set of zstd's threads and buffers serves them all.
    const lane = threads > 0 && sink.fd !== null ? firstLaneFor(bytes) : lanesFor(bytes)[0];
    this.#worker = Actor.start(lane, WriteWorker, { fd: sink.fd, direct: sink.direct, compression }, signal);
  }

  async addSmall(path: string, kind: MemberKind, owner: string | null, content: Buffer): Promise<void> {
    const member = denseMember(path, content.length);
    await this.#send(await this.#worker.call("begin", member, content));
    const hashes = {
      integrity: { algorithm: "sha256", digest: sha256Of(content) } as const,
      transport: transportDigestOf(kind, member, content),
    };
    this.#entries.push({ path, kind, owner, included: true, size: member.size, storedSize: member.size, ...hashes });
  }

  /** Gives the Merkle root of what was stored, if `hash` asks for it, and the SHA-256 of an image file. */
  async addLarge({
    path,
    kind,
    owner,
    disk,
    map,
    integrity,
    mostRuns,
    ...pass
  }: LargeMember): Promise<{ root: string | null; sha: string | null }> {
    const runs = withinRunLimit(map, mostRuns);
    const member = memberOf(path, disk.size, runs);
    const storedSize = storedSizeOf(member);
    const stored = runs === disk.pieces ? disk : alongRuns(disk, runs);
    const zeroHoles = ({ memory, runs: parts }: Batch): void =>
      parts.forEach((run) => run.file ?? bytesOf(memory, run).fill(0));

    const transport = Actor.start(
      lanesFor(storedSize)[0],
      TransportWorker,
      { kind, member, streamedOnly: false },
      this.options.signal,
    );
    try {
      await this.#send(await this.#worker.call("begin", member));
      // Output that waits for a slow stream takes memory, so little is made ahead of it.
      const whenReady = limit(this.sink.fd === null ? 2 : Infinity);
      const after = [
        (batch: Batch) => transport.call("update", batch),
        (batch: Batch) => whenReady(async () => this.#send(await this.#worker.call("append", batch))),
      ];
      const algorithm = kind === "image-object" ? "sha256" : null;
      const { root, sha } = await passWithSha(
        stored,
        { ...pass, before: [zeroHoles], after, depth: SHALLOW },
        algorithm,
        this.options,
      );
      const hashes = {
        integrity: sha ? ({ algorithm: "sha256", digest: sha } as const) : integrity,
        transport: await transport.call("digest"),
      };
      this.#entries.push({
        path,
        kind,
        owner,
        included: true,
        size: disk.size,
        storedSize,
        slots: slotsOf(member),
        ...hashes,
      });
      return { root, sha };
    } finally {
      await transport.stop();
    }
  }

  /** Lists a layer that the receiver must have already. */
  omit(listed: Pick<Entry, "path" | "kind" | "owner" | "size" | "integrity">): void {
    this.#entries.push({ ...listed, included: false, storedSize: 0, transport: null });
  }

  /** The inventory comes last, so an archive that was given up midway never loads. */
  async finish(packed: Packed): Promise<Written> {
    await this.addSmall(INVENTORY_PATH, "inventory", null, Buffer.from(inventoryText(packed, this.#entries)));
    await this.#send(await this.#worker.call("end"));
    const archiveDigest = archiveDigestOf(this.#entries.flatMap((entry) => entry.transport ?? []));
    return { archiveBytes: await this.#worker.call("size"), archiveDigest };
  }

  stop(): Promise<void> {
    return this.#worker.stop();
  }

  async #send(chunks: readonly Uint8Array[]): Promise<void> {
    if (chunks.length === 0) return;
    await this.sink.write(chunks);
    await this.#worker.call("recycle", chunks.length);
  }
}

/** Where a run lies over a hole, zeros are stored: it gets a piece with no file. */
function alongRuns(disk: Disk, runs: readonly Extent[]): Disk {
  const holes = { size: disk.size, pieces: piecesOf(subtract(runs, disk.pieces), null) };
  return holes.pieces.length > 0 ? overlay(restrict(disk, runs), holes) : restrict(disk, runs);
}

/** Bridges the smallest holes until the map is one that `load` accepts. */
export function withinRunLimit(map: readonly Extent[], most: number = MAX_SPARSE_RUNS): readonly Extent[] {
  let runs = map;
  for (let gap = 4096; runs.length > most; gap *= 2) {
    const bridged: Extent[] = [];
    for (const run of runs) {
      const last = bridged.at(-1);
      const start = last && run.offset - endOf(last) <= gap ? last.offset : run.offset;
      appendExtent(bridged, start, endOf(run) - start);
    }
    runs = bridged;
  }
  return runs;
}
