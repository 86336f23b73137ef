import { existsSync } from "node:fs";
import { checkDiskSize } from "../../../artifact/parse.js";
import { rootOfFile } from "../../../artifact/integrity.js";
import type { Descriptor } from "../../../artifact/descriptor.js";
import { passOver } from "../../../pipeline/pass.js";
import { changedError, type Disk, readerOf, without } from "../../../disk/disk.js";
import { wasLeftMounted } from "../../../guestfs/ext4/superblock.js";
import { findUnused } from "../../../guestfs/ext4/unused.js";
import { flatten, type LayerFile, openLayers } from "../../../disk/layers.js";
import { withSources } from "../../../disk/source-file.js";
import { mayHaveWriter } from "../../../os/system.js";
import { FileNotFoundError } from "../../../errors.js";
import { absolutePath, type Home } from "../../../msb/home.js";
import { resolveImage } from "../../../image/cache.js";
import { bootedFrom } from "../../../msb/lineage.js";
import { rootDiskLayers } from "../../../msb/root-disk.js";
import { pinnedImage, withStoppedSandbox } from "../../../msb/sandboxes.js";
import type { CreateRequest } from "../../backend.js";
import { asLayer } from "./disk-format.js";

const CRASH_NOTE =
  "the guest did not shut down cleanly: what it had not synced may be lost, and what it deleted in its last moments " +
  "may remain, as may names in the journal. For a clean snapshot, start it, stop it normally and create again";

/** A disk that may be copied, and where it comes from. */
export interface Capturable extends Pick<Descriptor, "image" | "sourceSandbox"> {
  readonly layers: readonly LayerFile[];
  /** The identity of the snapshot that the sandbox was booted from. */
  readonly bootedFrom: string | null;
}

export interface Copied {
  readonly size: number;
  /** Always computed, so that damage can be found whether or not the descriptor records it. */
  readonly root: string;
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
    if (!existsSync(path)) throw new FileNotFoundError(`${path} does not exist`, "Name a raw or qcow2 disk image.");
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

export function copyDisk(
  { layers, sourceSandbox }: Capturable,
  copyTo: string,
  request: CreateRequest,
): Promise<Copied> {
  const { signal } = request;
  return withSources(async (sources) => {
    const files = await openLayers(sources, layers, signal);
    // msb says what a sandbox's layers are. Only a file that the user named is judged by its content.
    const opened = sourceSandbox === null ? await Promise.all(files.map(asLayer)) : files;
    const whole = await flatten(opened, signal);
    checkDiskSize(whole.size, "The disk");
    // A sandbox's lock keeps writers away. Any other file may have one that leaves no trace in its times.
    const watched = sourceSandbox === null ? opened.find(({ file }) => mayHaveWriter(file.fd))?.file.path : undefined;
    const before = watched && (await rootOfFile(watched, "checking", request));
    const { disk, notes } = request.exact
      ? { disk: whole, notes: [] as string[] }
      : await withoutDeletedData(whole, signal);
    if (await wasLeftMounted(readerOf(whole))) notes.push(CRASH_NOTE);
    const { root } = await passOver(disk, { phase: "copying", hash: true, copyTo }, request);
    if (watched && before !== (await rootOfFile(watched, "checking", request))) throw changedError(watched);
    return { size: disk.size, root: root as string, notes };
  });
}

async function withoutDeletedData(disk: Disk, signal?: AbortSignal): Promise<{ disk: Disk; notes: string[] }> {
  const found = await findUnused(readerOf(disk), disk.pieces, signal);
  if ("unused" in found) return { disk: without(disk, found.unused), notes: [] };
  return { disk, notes: [`copied exactly, with any deleted data: ${found.keptBecause}`] };
}
