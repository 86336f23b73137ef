// Turns the checked members of an archive into complete artifact folders, still in staging.
import { rename } from "node:fs/promises";
import { join } from "node:path";
import type { ArchivedSnapshot } from "../../archive/contents.js";
import type { DeltaHeader } from "../../archive/delta.js";
import { checkContent, checkRebuilt } from "../../archive/proof.js";
import { checkPortable } from "../../artifact/descriptor.js";
import { checkIntegrity } from "../../artifact/integrity.js";
import type { Layer } from "../../artifact/manifest.js";
import { convert, type Described, isFlat } from "../../artifact/origin.js";
import { passOver } from "../../artifact/pass.js";
import type { OpenLayer } from "../../disk/layers.js";
import { withSources } from "../../disk/source-file.js";
import type { Staging } from "../../disk/staging.js";
import type { Home } from "../../msb/home.js";
import { openOmittedLayers } from "./bases.js";
import type { LoadOptions } from "./contract.js";
import { flatDisk } from "./read-disk.js";
import { seal, stageFolder } from "./store.js";

/** An archive's snapshot whose disk has passed its checks. */
export interface Unpacked {
  readonly archived: ArchivedSnapshot;
  /** The staged disk. Null if it was not written, because a sound copy is here already. */
  readonly file: string | null;
  /** The Merkle root, if layers had to be flattened. */
  readonly flatRoot: string | null;
  /** Every layer has a recorded hash, and passed it. */
  readonly proven: boolean;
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
    const verify = options.verify !== false;
    let proven = verify && manifest.layers.every((layer) => layer.integrity);
    const layers: OpenLayer[] = [];
    for (const each of archived.layers) {
      const { layer, member, transport } = each;
      if (!member) continue;
      if (delta) checkRebuilt(delta, manifest, each);
      const unchecked = verify && !checkContent(each, member) ? layer.integrity : null;
      // A SHA costs the disk's whole size. It is spared if the bytes are those that were saved, and stay as they are.
      if (isFlat(manifest) && (!unchecked || transport === "matches")) {
        proven &&= !unchecked;
        continue;
      }
      const file = await sources.open(member.file as string, options.signal);
      layers.push({ ...file, format: layer.format });
      if (unchecked) await checkIntegrity(file, unchecked, `The archive's ${member.path}`, options);
    }
    const base = await openOmittedLayers(home, archived, sources, options);
    if (isFlat(manifest) && !base)
      return { archived, proven, file: archived.layers[0]?.member?.file ?? null, flatRoot: null };

    const file = staging.newPath();
    const disk = await flatDisk({ manifest, layers }, options.signal, base);
    const { root } = await passOver(disk, { phase: "flattening", hash: true, copyTo: file }, options);
    return { archived, proven, file, flatRoot: root };
  });
}

/** `parent` is the digest that a converted descriptor will name. */
export function describeUnpacked({ archived, flatRoot, proven }: Unpacked, parent: string | null): Described {
  const { manifest } = archived;
  return manifest.generation === "0.6"
    ? { manifest, origin: null, notes: [] }
    : convert(manifest, parent, proven ? flatRoot : null);
}

/** Gives the complete folder. */
export async function sealUnpacked({ manifest, origin }: Described, disk: string, staging: Staging): Promise<string> {
  const folder = await stageFolder(staging);
  await rename(disk, join(folder, (manifest.layers[0] as Layer).file));
  await seal(folder, manifest, origin);
  return folder;
}
