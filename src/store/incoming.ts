// Snapshots on their way into a store: every large file is staged and has passed its checks, and none has a name yet.
import { rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Conversion } from "../artifact/convert.js";
import type { Descriptor, Layer } from "../artifact/descriptor.js";
import { makeFolders } from "../os/durable.js";
import type { Staging } from "../os/staging.js";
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
  /** In the descriptor's order. For a snapshot that will be converted, the one disk that its layers make. */
  readonly files: readonly StagedFile[];
  /** Every file passed a recorded hash: its own, or that of the base which it was taken from. */
  readonly proven: boolean;
}

export interface Incoming {
  /** Ancestors first, and the head last. */
  readonly snapshots: readonly IncomingSnapshot[];
  /** What `ImageIntake.plan` gives: each installs one image, and says what it did. */
  readonly images: ReadonlyArray<() => Promise<string>>;
}

/** Gives the complete folder. A root that the descriptor does not record is kept beside it, so that later damage shows. */
export async function assemble(
  { descriptor, origin }: Conversion,
  files: readonly StagedFile[],
  pinned: boolean,
  staging: Staging,
): Promise<string> {
  const folder = await stageFolder(staging);
  const roots: Record<string, string> = {};
  for (const [index, { path, root }] of files.entries()) {
    const { file, integrity } = descriptor.layers[index] as Layer;
    await makeFolders(dirname(join(folder, file)));
    await rename(path, join(folder, file));
    if (!integrity) roots[file] = root;
  }
  await seal(folder, descriptor, { origin, pinned, roots });
  return folder;
}
