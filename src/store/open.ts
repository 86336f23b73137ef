import { join } from "node:path";
import { checkHasDisk, isFlat } from "../artifact/convert.js";
import { filesOf, type LargeFile } from "../artifact/descriptor.js";
import { readArtifact, type SoundSnapshot, titleOf } from "../artifact/directory.js";
import { knownHash } from "../artifact/facts.js";
import { checkIntegrity } from "../artifact/integrity.js";
import { RESTORE_HINT } from "../artifact/parse.js";
import type { Disk } from "../disk/disk.js";
import { flatten, type OpenLayer, openLayers } from "../disk/layers.js";
import type { SourceFile, Sources } from "../disk/source-file.js";
import { hasCode, SnapshotIntegrityError } from "../errors.js";
import type { Home } from "../msb/home.js";
import type { OperationOptions } from "../progress.js";
import { resolveSound, type Target } from "./resolve.js";

/** A snapshot with its files open. Removing or replacing it no longer affects the reader. */
export interface OpenSnapshot extends SoundSnapshot {
  readonly layers: readonly OpenLayer[];
  readonly volumeFiles: readonly SourceFile[];
}

export async function openSnapshot(
  home: Home,
  target: Target,
  sources: Sources,
  signal?: AbortSignal,
): Promise<OpenSnapshot> {
  for (;;) {
    signal?.throwIfAborted();
    const artifact = await resolveSound(home, target);
    const { path, descriptor } = artifact;
    checkHasDisk(descriptor, titleOf(artifact));
    const files = descriptor.layers.map(({ file, format }) => ({ path: join(path, file), format }));
    const volumes = descriptor.volumeFiles.map(({ file }) => ({ path: join(path, file), format: "raw" as const }));
    const opened = await openLayers(sources, [...files, ...volumes], signal).catch((error: unknown) => {
      if (!hasCode(error, "ENOENT")) throw error;
    });
    // If it was replaced in between, these may be another snapshot's files.
    if (opened && readArtifact(path)?.descriptor?.digest === descriptor.digest)
      return { ...artifact, layers: opened.slice(0, files.length), volumeFiles: opened.slice(files.length) };
  }
}

/** Checks each file that has a recorded or a kept hash. */
export async function checkLayers(opened: OpenSnapshot, options: OperationOptions): Promise<void> {
  const recorded = filesOf(opened.descriptor);
  for (const [index, source] of [...opened.layers, ...opened.volumeFiles].entries()) {
    const integrity = knownHash(opened, recorded[index] as LargeFile);
    if (integrity) await checkIntegrity(source, integrity, source.file.path, options);
  }
}

/** The one file that the 0.6 format holds for these layers, which lie on top of `base`. */
export async function flatDisk(
  { descriptor, layers }: Pick<OpenSnapshot, "descriptor" | "layers">,
  signal?: AbortSignal,
  base: Disk | null = null,
): Promise<Disk> {
  if (isFlat(descriptor)) return base ?? (layers[0] as Disk);
  const disk = await flatten(layers, signal, base);
  if (disk.size === descriptor.diskSize) return disk;
  throw new SnapshotIntegrityError(
    `The layers of ${descriptor.id} make a disk of ${disk.size} bytes, not the recorded ${descriptor.diskSize}`,
    RESTORE_HINT,
  );
}
