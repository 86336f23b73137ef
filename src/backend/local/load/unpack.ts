// Turns the checked members of an archive into incoming snapshots.
import type { ArchivedFile, ArchivedSnapshot } from "../../../archive/contents.js";
import type { DeltaHeader } from "../../../archive/delta/header.js";
import { checkContent, checkRebuilt } from "../../../archive/proof.js";
import { checkHasDisk } from "../../../artifact/convert.js";
import type { LargeFile } from "../../../artifact/descriptor.js";
import { checkDigest, checkIntegrity, passWithSha, shaAlgorithmOf } from "../../../artifact/integrity.js";
import type { OpenLayer } from "../../../disk/layers.js";
import { type Sources, withSources } from "../../../disk/source-file.js";
import type { Home } from "../../../msb/home.js";
import type { Staging } from "../../../os/staging.js";
import { flattened, type IncomingSnapshot, share, type StagedFile } from "../../../store/incoming.js";
import type { MsbGeneration } from "../../../store/types.js";
import { type BaseOptions, openOmittedLayers } from "./bases.js";
import { type Compared, comparedOf } from "./coverage.js";
import type { LoadOptions } from "./types.js";

export interface Unpacking extends LoadOptions, BaseOptions {
  readonly delta: DeltaHeader | null;
  /** By member: the staged links that stand in for those which were not written. */
  readonly borrowed: ReadonlyMap<string, string>;
  readonly staging: Staging;
}

/** `generation` is the one that it will be stored in. */
export function unpack(
  home: Home,
  archived: ArchivedSnapshot,
  generation: MsbGeneration,
  options: Unpacking,
): Promise<IncomingSnapshot & { readonly compared: Compared }> {
  const { name, descriptor } = archived;
  checkHasDisk(descriptor, name ?? descriptor.digest);
  return withSources(async (sources) => {
    const verify = options.verify !== false;
    const files: StagedFile[] = [];
    for (const each of archived.files) {
      const { file, member } = each;
      if (!member) continue;
      if (options.delta) checkRebuilt(options.delta, each);
      const path = member.file ?? (options.borrowed.get(member.path) as string);
      // A SHA is not computed in passing when the disk comes before its descriptor.
      const unchecked = verify && !checkContent(each, member) ? file.integrity : null;
      if (unchecked)
        await checkIntegrity(
          await sources.open(path, options.signal),
          unchecked,
          `The archive's ${member.path}`,
          options,
        );
      files.push({ path, root: member.root as string });
    }

    const recorded = verify && archived.files.every(({ file }) => file.integrity);
    const base = await openOmittedLayers(home, archived, sources, options, generation === "0.7");
    const compared = comparedOf(recorded, base);
    const held = { name, descriptor, files, proven: recorded && base?.provenBy !== null };
    if (!base) return { ...held, compared };
    if (generation === "0.6") return { ...(await flattened(held, options.staging, options, base.disk)), compared };

    const taken: StagedFile[] = [];
    for (const [index, layer] of base.layers.entries())
      taken.push(await take(layer, (archived.files[index] as ArchivedFile).file, sources, options));
    return { ...held, files: [...taken, ...files], proven: recorded, compared: { held: recorded, omitted: true } };
  });
}

/** Shares a layer of the base, which must be the very file that the new descriptor records. */
async function take(
  layer: OpenLayer,
  { integrity }: LargeFile,
  sources: Sources,
  options: Unpacking,
): Promise<StagedFile> {
  const path = options.staging.newPath();
  await share(layer.file.path, path, options);
  const disk = await sources.open(path, options.signal);
  const { root, sha } = await passWithSha(disk, { phase: "verifying", hash: true }, shaAlgorithmOf(integrity), options);
  if (integrity && options.verify !== false) checkDigest(integrity, sha ?? root, layer.file.path);
  return { path, root: root as string };
}
