// Captures the volumes that a sandbox owns.
import limit from "p-limit";
import { hexOf, sha256Of } from "../../../artifact/digest.js";
import { newId } from "../../../artifact/formats/0.7.js";
import { passWithSha } from "../../../artifact/integrity.js";
import { openLayers } from "../../../disk/layers.js";
import type { SourceFile } from "../../../disk/source-file.js";
import { VOLUME_MERKLE } from "../../../disk/units.js";
import { LimitExceededError, UnsupportedError } from "../../../errors.js";
import { listOwnedDirectory, type Payload } from "../../../msb/owned-directory.js";
import { MSB_CAPTURE_HINT, type OwnedVolume } from "../../../msb/sandbox-config.js";
import { volumeDirectory, volumeLayers } from "../../../msb/sandbox-disks.js";
import type { SandboxInfo } from "../../../msb/sandboxes.js";
import { fileOf, type Job } from "./job.js";
import { liveDataOf } from "./live-data.js";

/** The longest list that msb reads in a descriptor. */
const MAX_PAYLOADS = 4096;
/** Small files mostly wait for their syncs. */
const FILES_AT_ONCE = 8;

/** Gives the volume's entry in the descriptor. */
export async function captureVolume(sandbox: SandboxInfo, volume: OwnedVolume, job: Job): Promise<object> {
  const { storage } = volume.mount;
  const data =
    storage.kind === "disk"
      ? await captureDisk(sandbox, volume, storage.capacity_mib * 2 ** 20, job)
      : await captureDirectory(sandbox, volume, job);
  return { mount_id: volume.id, mount: volume.mount, data };
}

async function captureDisk(sandbox: SandboxInfo, volume: OwnedVolume, size: number, job: Job): Promise<object> {
  const { request, sources, outlet } = job;
  const layers = await openLayers(sources, await volumeLayers(sandbox, volume), request.signal);
  const { disk, notes } = await liveDataOf(layers, request);
  if (disk.size !== size) {
    throw new UnsupportedError(
      `${titleOf(sandbox, volume)} has ${disk.size} bytes, not the ${size} of its settings`,
      MSB_CAPTURE_HINT,
    );
  }
  job.notes.push(...notes.map((note) => `volume ${volume.mount.guest}: ${note}`));
  const id = newId("layer");
  const root = await outlet.keepDisk(
    fileOf({ id, format: "raw" }),
    disk,
    { hash: true, domain: VOLUME_MERKLE },
    request,
  );
  const generation = {
    schema: "microsandbox.disk-generation/1",
    volume_id: newId("vol"),
    device_id: volume.id,
    generation: 1,
    pause_generation: 0,
    head: id,
    layers: [
      { layer_id: id, format: "raw", file_size: size, virtual_size: size, predecessor: null, integrity_root: root },
    ],
  };
  return { kind: "disk", generation };
}

async function captureDirectory(sandbox: SandboxInfo, volume: OwnedVolume, job: Job): Promise<object> {
  const { sources, outlet } = job;
  const { signal } = job.request;
  const title = titleOf(sandbox, volume);
  const contents = new Map<string, SourceFile>();
  const hash = async (path: Buffer): Promise<Payload> => {
    const file = await sources.open(path, signal);
    const { sha } = await passWithSha(file, { phase: "copying", hash: false }, "sha256", { signal });
    const digest = hexOf(sha as string);
    if (contents.has(digest)) sources.release(file);
    else contents.set(digest, file);
    if (contents.size <= MAX_PAYLOADS) return { digest, bytes: file.size };
    throw new LimitExceededError(
      `${title} has over ${MAX_PAYLOADS} different files, which is more than msb's format can list`,
      "Keep such data in a disk volume.",
    );
  };
  const listing = await listOwnedDirectory(volumeDirectory(sandbox, volume), title, hash, signal);
  await outlet.keepBytes(`owned/${volume.id}/directory.bin`, listing);

  const sorted = [...contents].toSorted(([a], [b]) => (a < b ? -1 : 1));
  const inTurn = limit(FILES_AT_ONCE);
  const copies = sorted.map(([digest, file]) =>
    inTurn(() => outlet.keepDisk(`owned/${volume.id}/files/${digest}`, file, { hash: false }, { signal })),
  );
  // None may still be writing when a failure takes the staged folder away.
  await Promise.allSettled(copies);
  await Promise.all(copies);
  return {
    kind: "directory",
    descriptor: { digest: hexOf(sha256Of(listing)), bytes: listing.length },
    files: sorted.map(([digest, { size }]) => ({ digest, bytes: size })),
  };
}

function titleOf({ name }: SandboxInfo, { mount }: OwnedVolume): string {
  return `The volume ${mount.guest} of sandbox ${name}`;
}
