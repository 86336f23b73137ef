// Turns the checked members of an archive into complete artifact folders, still in staging.
import { rename } from "node:fs/promises";
import { join } from "node:path";
import type { ArchivedSnapshot } from "../../archive/contents.js";
import type { DeltaHeader } from "../../archive/delta.js";
import { checkContent, checkRebuilt } from "../../archive/proof.js";
import { checkPortable } from "../../artifact/descriptor.js";
import { checkIntegrity } from "../../artifact/integrity.js";
import type { Layer, Manifest } from "../../artifact/manifest.js";
import { convert, isFlat, type Origin } from "../../artifact/origin.js";
import { passOver } from "../../artifact/pass.js";
import { flatten, type OpenLayer } from "../../disk/layers.js";
import { withSources } from "../../disk/source-file.js";
import type { Staging } from "../../disk/staging.js";
import type { Home } from "../../msb/home.js";
import { openOmittedLayers } from "./bases.js";
import type { LoadOptions } from "./contract.js";
import { seal, stageFolder } from "./store.js";

/** An archive's snapshot whose disk has passed its checks. */
export interface Unpacked {
  readonly archived: ArchivedSnapshot;
  /** The staged disk. Null if it was not written, because a sound copy is here already. */
  readonly file: string | null;
  /** The Merkle root, if layers had to be flattened. */
  readonly flatRoot: string | null;
}

export interface Sealed {
  readonly folder: string;
  readonly manifest: Manifest;
  readonly origin: Origin | null;
  readonly notes: readonly string[];
}

export function unpack(
  home: Home,
  archived: ArchivedSnapshot,
  delta: DeltaHeader | null,
  staging: Staging,
  options: LoadOptions,
): Promise<Unpacked> {
  const { manifest } = archived;
  checkPortable(manifest, archived.name ?? manifest.digest);
  return withSources(async (sources) => {
    const opened: OpenLayer[] = [];
    for (const each of archived.layers) {
      const { layer, member, transport } = each;
      if (!member) continue;
      if (delta) checkRebuilt(delta, manifest, each);
      const settled = options.verify === false || checkContent(each, member) || transport === "matches";
      if (!member.file || (isFlat(manifest) && (settled || !layer.integrity))) continue;
      const file = await sources.open(member.file, options.signal);
      opened.push({ ...file, format: layer.format });
      // A SHA costs the disk's whole size, so it runs only when nothing else vouches for these bytes.
      if (!settled && layer.integrity)
        await checkIntegrity(file, layer.integrity, `The archive's ${member.path}`, options);
    }
    const base = await openOmittedLayers(home, archived, sources, options);
    if (isFlat(manifest) && !base) return { archived, file: archived.layers[0]?.member?.file ?? null, flatRoot: null };

    const file = staging.newPath();
    const disk = await flatten(opened, options.signal, base);
    const { root } = await passOver(disk, { phase: "flattening", hash: true, copyTo: file }, options);
    return { archived, file, flatRoot: root };
  });
}

/** `parent` is the digest that a converted descriptor will name. */
export async function sealUnpacked(
  { archived, flatRoot }: Unpacked,
  disk: string,
  parent: string | null,
  staging: Staging,
): Promise<Sealed> {
  const source = archived.manifest;
  const { manifest, origin, notes } =
    source.generation === "0.6" ? { ...archived, notes: [] } : convert(source, parent, flatRoot);
  const folder = await stageFolder(staging);
  await rename(disk, join(folder, (manifest.layers[0] as Layer).file));
  await seal(folder, manifest, origin);
  return { folder, manifest, origin, notes };
}
