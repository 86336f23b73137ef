// Turns the checked members of an archive into complete artifact folders, still in staging.
import { rename } from "node:fs/promises";
import { join } from "node:path";
import type { ArchivedSnapshot } from "../../../archive/contents.js";
import type { DeltaHeader } from "../../../archive/delta.js";
import { checkContent, checkRebuilt } from "../../../archive/proof.js";
import { checkPortable } from "../../../artifact/parse.js";
import { checkIntegrity } from "../../../artifact/integrity.js";
import type { Layer } from "../../../artifact/descriptor.js";
import { convert, type Described, isFlat } from "../../../artifact/convert.js";
import { passOver } from "../../../pipeline/pass.js";
import type { OpenLayer } from "../../../disk/layers.js";
import { withSources } from "../../../disk/source-file.js";
import type { Staging } from "../../../os/staging.js";
import type { Home } from "../../../msb/home.js";
import { openOmittedLayers } from "./bases.js";
import type { LoadOptions } from "../contract.js";
import { type Compared, comparedOf } from "./coverage.js";
import { flatDisk } from "../../../store/open.js";
import { seal, stageFolder } from "../../../store/publish.js";

/** An archive's snapshot whose disk has passed its checks. */
export interface Unpacked {
  readonly archived: ArchivedSnapshot;
  /** The staged disk. Null if it was not written, because a sound copy is here already. */
  readonly file: string | null;
  /** The Merkle root of that disk. */
  readonly root: string;
  /** Every layer passed a recorded hash: its own, or that of the base which it was taken from. */
  readonly proven: boolean;
  readonly compared: Compared;
}

export function unpack(
  home: Home,
  archived: ArchivedSnapshot,
  delta: DeltaHeader | null,
  staging: Staging,
  options: LoadOptions,
): Promise<Unpacked> {
  const { descriptor } = archived;
  checkPortable(descriptor, archived.name ?? descriptor.digest);
  return withSources(async (sources) => {
    const verify = options.verify !== false;
    const recorded = verify && descriptor.layers.every((layer) => layer.integrity);
    const layers: OpenLayer[] = [];
    for (const each of archived.layers) {
      const { layer, member } = each;
      if (!member) continue;
      if (delta) checkRebuilt(delta, descriptor, each);
      // A SHA is not computed in passing when the disk comes before its descriptor.
      const unchecked = verify && !checkContent(each, member) ? layer.integrity : null;
      if (isFlat(descriptor) && !unchecked) continue;
      const file = await sources.open(member.file as string, options.signal);
      layers.push({ ...file, format: layer.format });
      if (unchecked) await checkIntegrity(file, unchecked, `The archive's ${member.path}`, options);
    }
    const base = await openOmittedLayers(home, archived, sources, options);
    const proof = { archived, proven: recorded && base?.provenBy !== null, compared: comparedOf(recorded, base) };
    const only = archived.layers[0]?.member;
    if (isFlat(descriptor) && only) return { ...proof, file: only.file, root: only.root as string };

    const file = staging.newPath();
    const disk = await flatDisk({ descriptor, layers }, options.signal, base?.disk);
    const { root } = await passOver(disk, { phase: "flattening", hash: true, copyTo: file }, options);
    return { ...proof, file, root: root as string };
  });
}

/** `parent` is the digest that a converted descriptor will name. */
export function describeUnpacked({ archived, root, proven }: Unpacked, parent: string | null): Described {
  const { descriptor } = archived;
  return descriptor.generation === "0.6"
    ? { descriptor, origin: null, notes: [] }
    : convert(descriptor, parent, proven ? root : null);
}

/** Gives the complete folder. A root that the descriptor does not record is kept beside it, so that later damage shows. */
export async function sealUnpacked(
  { descriptor, origin }: Described,
  disk: { readonly file: string; readonly root: string; readonly pinned: boolean },
  staging: Staging,
): Promise<string> {
  const folder = await stageFolder(staging);
  const layer = descriptor.layers[0] as Layer;
  await rename(disk.file, join(folder, layer.file));
  await seal(folder, descriptor, {
    origin,
    pinned: disk.pinned,
    roots: layer.integrity ? {} : { [layer.file]: disk.root },
  });
  return folder;
}
