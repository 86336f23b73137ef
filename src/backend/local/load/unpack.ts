// Turns the checked members of an archive into incoming snapshots.
import type { ArchivedSnapshot } from "../../../archive/contents.js";
import type { DeltaHeader } from "../../../archive/delta.js";
import { checkContent, checkRebuilt } from "../../../archive/proof.js";
import { checkConvertible, isFlat } from "../../../artifact/convert.js";
import { checkIntegrity } from "../../../artifact/integrity.js";
import type { OpenLayer } from "../../../disk/layers.js";
import { withSources } from "../../../disk/source-file.js";
import type { Home } from "../../../msb/home.js";
import type { Staging } from "../../../os/staging.js";
import { passOver } from "../../../pipeline/pass.js";
import type { IncomingSnapshot } from "../../../store/incoming.js";
import { flatDisk } from "../../../store/open.js";
import { openOmittedLayers } from "./bases.js";
import { type Compared, comparedOf } from "./coverage.js";
import type { LoadOptions } from "./types.js";

/** `borrowed` has the disks that were not written, because a sound copy is here already, by digest. */
export function unpack(
  home: Home,
  archived: ArchivedSnapshot,
  delta: DeltaHeader | null,
  borrowed: ReadonlyMap<string, string>,
  staging: Staging,
  options: LoadOptions,
): Promise<IncomingSnapshot & { readonly compared: Compared }> {
  const { descriptor } = archived;
  checkConvertible(descriptor, archived.name ?? descriptor.digest);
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
    const proof = {
      name: archived.name,
      descriptor,
      proven: recorded && base?.provenBy !== null,
      compared: comparedOf(recorded, base),
    };
    const only = archived.layers[0]?.member;
    if (isFlat(descriptor) && only)
      return {
        ...proof,
        files: [{ path: only.file ?? (borrowed.get(descriptor.digest) as string), root: only.root as string }],
      };

    const file = staging.newPath();
    const disk = await flatDisk({ descriptor, layers }, options.signal, base?.disk);
    const { root } = await passOver(disk, { phase: "flattening", hash: true, copyTo: file }, options);
    return { ...proof, files: [{ path: file, root: root as string }] };
  });
}
