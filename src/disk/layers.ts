import type { Disk } from "./disk.js";
import { applyQcow2 } from "./qcow2.js";
import type { SourceFile, Sources } from "./source-file.js";

export interface LayerFile {
  readonly path: string;
  /** Never guessed from the content: a guest can make a raw disk look like anything. */
  readonly format: "raw" | "qcow2";
}

export type OpenLayer = SourceFile & Pick<LayerFile, "format">;

export async function openLayers(
  sources: Sources,
  layers: readonly LayerFile[],
  signal?: AbortSignal,
): Promise<OpenLayer[]> {
  const opened: OpenLayer[] = [];
  for (const { path, format } of layers) opened.push({ ...(await sources.open(path, signal)), format });
  return opened;
}

/** The disk that a guest sees through `layers`, oldest first, on top of `base`. */
export async function flatten(
  layers: readonly OpenLayer[],
  signal?: AbortSignal,
  base: Disk | null = null,
): Promise<Disk> {
  let disk = base;
  for (const layer of layers) disk = layer.format === "raw" ? layer : await applyQcow2(layer, disk, signal);
  return disk as Disk;
}
