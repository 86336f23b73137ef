// Reads a source's disks and volumes into an outlet, and describes what was kept.
import type { Descriptor } from "../../../artifact/descriptor.js";
import { PAYLOAD_FILE } from "../../../artifact/file-names.js";
import { newDescriptor06 } from "../../../artifact/formats/0.6.js";
import { newDescriptor07, newId } from "../../../artifact/formats/0.7.js";
import { rootOfFile } from "../../../artifact/integrity.js";
import { checkSmall } from "../../../artifact/parse.js";
import { now } from "../../../artifact/timestamp.js";
import { changedError, type Disk } from "../../../disk/disk.js";
import { type OpenLayer, openLayers } from "../../../disk/layers.js";
import { mayHaveWriter } from "../../../os/system.js";
import { asLayer } from "./disk-format.js";
import { fileOf, type Job, type KeptLayer, keptLayer } from "./job.js";
import { liveDataOf } from "./live-data.js";
import type { Source } from "./source.js";
import { captureVolume } from "./volumes.js";

export interface Captured {
  /** By file, the Merkle roots that the descriptor does not record. */
  readonly roots: Readonly<Record<string, string>>;
  /** `parent` is a digest in generation 0.6, and an id in 0.7. */
  readonly describe: (parent: string | null) => Descriptor;
}

/** Keeps the root disk, which is read from the files `own`. */
export type KeepRoot = (disk: Disk, own: readonly OpenLayer[]) => Promise<KeptLayer[]>;

export async function capture(source: Source, job: Job, keepRoot: KeepRoot): Promise<Captured> {
  const layers = await captureRoot(source, job, keepRoot);
  const volumes: object[] = [];
  if (source.sandbox)
    for (const volume of source.ownedVolumes) volumes.push(await captureVolume(source.sandbox, volume, job));

  const required = {
    ...(volumes.length > 0 && { "microsandbox.owned-volumes": volumes }),
    ...(source.user !== null && { "microsandbox.restore-defaults": { user: source.user } }),
  };
  // Later releases ask for these at restore. Earlier ones pass over the list.
  const advisory = source.externalMounts.length > 0 &&
    !job.request.withoutMounts && {
      "microsandbox.external-mounts": { guest_paths: source.externalMounts },
    };
  const describe = (parent: string | null): Descriptor => {
    const { image, layout: rootLayout, sandbox } = source;
    const fields = { image, parent, sourceSandbox: sandbox?.name ?? null, labels: job.request.labels, fstype: "ext4" };
    const [{ diskSize, integrity }] = layers as [KeptLayer];
    if (job.generation === "0.6") return newDescriptor06({ ...fields, createdAt: now() }, diskSize, integrity);
    const [extensions, requires] = [{ ...required, ...advisory }, Object.keys(required)];
    const descriptor = newDescriptor07({ ...fields, createdAt: now(), rootLayout, extensions, requires, layers });
    checkSmall(Buffer.byteLength(descriptor.text), "The descriptor, which lists each file of the owned volumes,");
    return descriptor;
  };
  const roots = layers.flatMap((layer) => (layer.root ? [[fileIn(job, layer), layer.root] as const] : []));
  return { roots: Object.fromEntries(roots), describe };
}

/** As one raw layer. */
export async function keepWhole(disk: Disk, hash: boolean, job: Job): Promise<KeptLayer[]> {
  const layer = { id: newId("layer"), format: "raw", diskSize: disk.size } as const;
  const root = await job.outlet.keepDisk(fileIn(job, layer), disk, { hash }, job.request);
  return [keptLayer(layer, root, disk.size, job.request)];
}

async function captureRoot({ layers, sandbox }: Source, job: Job, keepRoot: KeepRoot): Promise<KeptLayer[]> {
  const { request } = job;
  const files = await openLayers(job.sources, layers, request.signal);
  // msb says what a sandbox's layers are. Only a file that the user named is judged by its content.
  const own = sandbox ? files : await Promise.all(files.map(asLayer));
  // A sandbox's lock keeps writers away. Any other file may have one that leaves no trace in its times.
  const watched = sandbox ? undefined : own.find(({ file }) => mayHaveWriter(file.fd))?.file.path;
  const before = watched && (await rootOfFile(watched, "checking", request));
  const { disk, notes } = await liveDataOf(own, request);
  job.notes.push(...notes);
  const kept = await keepRoot(disk, own);
  if (watched && before !== (await rootOfFile(watched, "checking", request))) throw changedError(watched);
  return kept;
}

function fileIn({ generation }: Job, layer: Pick<KeptLayer, "id" | "format">): string {
  return generation === "0.6" ? PAYLOAD_FILE : fileOf(layer);
}
