import { existsSync } from "node:fs";
import { checkDiskSize } from "../../artifact/descriptor.js";
import type { Manifest } from "../../artifact/manifest.js";
import { passOver } from "../../artifact/pass.js";
import { type Disk, readerOf, restrict } from "../../disk/disk.js";
import { subtract, totalLength, unite } from "../../disk/extents.js";
import { flatten, type LayerFile, openLayers } from "../../disk/layers.js";
import { withSources } from "../../disk/source-file.js";
import { lanesFor } from "../../disk/threads.js";
import { FileNotFoundError } from "../../errors.js";
import { absolutePath, type Home } from "../../msb/home.js";
import { resolveImage } from "../../msb/images.js";
import { bootedFrom } from "../../msb/lineage.js";
import { rootDiskLayers } from "../../msb/root-disk.js";
import { pinnedImage, withStoppedSandbox } from "../../msb/sandboxes.js";
import { findUnused } from "../../disk/ext4/unused.js";
import type { CreateRequest } from "../backend.js";

/** A disk that may be copied, and where it comes from. */
export interface Capturable extends Pick<Manifest, "image" | "sourceSandbox"> {
  readonly layers: readonly LayerFile[];
  /** The identity of the snapshot that the sandbox was booted from. */
  readonly bootedFrom: string | null;
}

export interface Copied {
  readonly size: number;
  readonly root: string | null;
  readonly notes: readonly string[];
}

/** Runs `work` while the request's source is held still. */
export async function withCapturable<Result>(
  home: Home,
  { source, signal }: CreateRequest,
  work: (capturable: Capturable) => Promise<Result>,
): Promise<Result> {
  if (source.kind === "disk") {
    const path = absolutePath(source.file);
    if (!existsSync(path)) throw new FileNotFoundError(`${path} does not exist`, "Name a raw disk image.");
    return work({
      layers: [{ path, format: "raw" }],
      image: resolveImage(home, source.image),
      sourceSandbox: null,
      bootedFrom: null,
    });
  }
  return withStoppedSandbox(home, source.name, signal, async (sandbox) =>
    work({
      image: pinnedImage(sandbox),
      layers: await rootDiskLayers(sandbox),
      sourceSandbox: sandbox.name,
      bootedFrom: bootedFrom(sandbox),
    }),
  );
}

export function copyDisk({ layers }: Capturable, copyTo: string, request: CreateRequest): Promise<Copied> {
  const { signal } = request;
  return withSources(async (sources) => {
    const whole = await flatten(await openLayers(sources, layers, signal), signal);
    // Threads take a while to start, which the search for deleted data hides.
    lanesFor(totalLength(whole.pieces));
    checkDiskSize(whole.size, "The disk");
    const { disk, notes } = request.exact ? { disk: whole, notes: [] } : await withoutDeletedData(whole, signal);
    const { root } = await passOver(
      disk,
      { phase: "copying", hash: Boolean(request.recordIntegrity), copyTo },
      request,
    );
    return { size: disk.size, root, notes };
  });
}

async function withoutDeletedData(disk: Disk, signal?: AbortSignal): Promise<{ disk: Disk; notes: string[] }> {
  const allocated = unite(disk.pieces);
  const found = await findUnused(readerOf(disk), allocated, signal);
  if ("unused" in found) return { disk: restrict(disk, subtract(allocated, found.unused)), notes: [] };
  return { disk, notes: [`copied exactly, with any deleted data: ${found.keptBecause}`] };
}
