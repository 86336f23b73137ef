// Snapshots on their way into a store: every large file is staged and has passed its checks, and none has a name yet.
import { link, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { checkConvertible, type Conversion, isFlat } from "../artifact/convert.js";
import { type Descriptor, filesOf } from "../artifact/descriptor.js";
import type { Disk } from "../disk/disk.js";
import { openLayers } from "../disk/layers.js";
import { withSources } from "../disk/source-file.js";
import { hasCode } from "../errors.js";
import { makeFolders } from "../os/durable.js";
import type { Staging } from "../os/staging.js";
import { passOver } from "../pipeline/pass.js";
import type { OperationOptions } from "../progress.js";
import { flatDisk } from "./open.js";
import { seal, stageFolder } from "./publish.js";

export interface StagedFile {
  /** A synced file in the staging folder. */
  readonly path: string;
  /** Its Merkle root. */
  readonly root: string;
}

export interface IncomingSnapshot {
  /** The name that it came with. It is not trusted. */
  readonly name: string | null;
  readonly descriptor: Descriptor;
  /** In the order of `filesOf`. Two snapshots may name one staged file. */
  readonly files: readonly StagedFile[];
  /** `files` is the one disk that its layers make. */
  readonly isFlattened?: boolean;
  /** Every file passed a recorded hash: its own, or that of the base which it was taken from. */
  readonly proven: boolean;
}

export interface Incoming {
  /** Ancestors first, and the head last. */
  readonly snapshots: readonly IncomingSnapshot[];
  /** What `ImageIntake.plan` gives: each installs one image, and says what it did. */
  readonly images: ReadonlyArray<() => Promise<string>>;
}

/** As 0.6 keeps it: one raw disk. `base` is the disk under the layers that it has files for. */
export async function flattened(
  snapshot: IncomingSnapshot,
  staging: Staging,
  options: OperationOptions,
  base: Disk | null = null,
): Promise<IncomingSnapshot> {
  const { descriptor, files } = snapshot;
  checkConvertible(descriptor, snapshot.name ?? descriptor.digest);
  if (snapshot.isFlattened || (isFlat(descriptor) && !base)) return snapshot;
  return withSources(async (sources) => {
    const held = descriptor.layers.slice(descriptor.layers.length - files.length);
    const staged = held.map(({ format }, index) => ({ format, path: files[index]?.path as string }));
    const disk = await flatDisk(
      { descriptor, layers: await openLayers(sources, staged, options.signal) },
      options.signal,
      base,
    );
    const path = staging.newPath();
    const { root } = await passOver(disk, { phase: "flattening", hash: true, copyTo: path }, options);
    return { ...snapshot, files: [{ path, root: root as string }], isFlattened: true };
  });
}

/** Gives `to` the content of `from`: by a hard link, or by a copy where there can be none. */
export async function share(from: string, to: string, options: OperationOptions): Promise<void> {
  await link(from, to).catch((error: unknown) => {
    if (!hasCode(error, "EPERM", "ENOTSUP", "ENOSYS", "EXDEV", "EMLINK")) throw error;
    const pass = { phase: "copying", hash: false, copyTo: to };
    return withSources(async (sources) => passOver(await sources.open(from, options.signal), pass, options));
  });
}

/** Makes complete folders of staged files. Snapshots that came with one layer between them go on sharing it. */
export class Assembler {
  readonly #moved = new Map<string, string>();

  constructor(
    private readonly staging: Staging,
    private readonly options: OperationOptions,
  ) {}

  /** A root that the descriptor does not record is kept beside it, so that later damage shows. */
  async assemble({ descriptor, origin }: Conversion, files: readonly StagedFile[], pinned: boolean): Promise<string> {
    const folder = await stageFolder(this.staging);
    const roots: Record<string, string> = {};
    for (const [index, { file, integrity }] of filesOf(descriptor).entries()) {
      const [{ path, root }, to] = [files[index] as StagedFile, join(folder, file)];
      const earlier = this.#moved.get(path);
      await makeFolders(dirname(to));
      await (earlier ? share(earlier, to, this.options) : rename(path, to));
      this.#moved.set(path, to);
      if (!integrity) roots[file] = root;
    }
    await seal(folder, descriptor, { origin, pinned, roots });
    return folder;
  }
}
