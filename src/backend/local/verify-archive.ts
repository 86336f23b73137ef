import { statSync } from "node:fs";
import { type ArchivedSnapshot, type Contents, contentsOf } from "../../archive/contents.js";
import { checkContent, checkRebuilt, imagesOf } from "../../archive/proof.js";
import { receive, type ReceivePlan, type Reception } from "../../archive/receive.js";
import { checkPortable } from "../../artifact/descriptor.js";
import { shaAlgorithmOf } from "../../artifact/integrity.js";
import { withSources } from "../../disk/source-file.js";
import type { Home } from "../../msb/home.js";
import type { SnapshotRecord } from "../backend.js";
import { openDeltaBase, openOmittedLayers } from "./bases.js";
import type { ArchiveInput, CheckOptions, CheckReport } from "./contract.js";
import { checkExpected } from "./expect.js";
import { recordOf } from "../record.js";

const NOWHERE = async (): Promise<null> => null;

export function checkArchive(
  home: Home,
  archive: ArchiveInput,
  expected: string | null,
  options: CheckOptions,
): Promise<CheckReport> {
  return withSources(async (sources) => {
    const deltaBase: ReceivePlan["deltaBase"] = (delta) => openDeltaBase(home, delta, sources, options.signal);
    const plan = { phase: "verifying", hashes: "all", destination: NOWHERE, deltaBase } as const;
    let reception = await receive(archive, plan, options);
    if (missedSha(contentsOf(reception)) && typeof archive === "string" && statSync(archive).isFile()) {
      reception = await receive(archive, { ...plan, manifests: reception.manifests }, options);
    }
    const contents = contentsOf(reception);
    const snapshot = headRecord(archive, reception, contents);
    checkExpected(expected, snapshot.digest);

    const checked = [
      contents.hasInventory ? "every member, against the archive's inventory" : "the archive's structure",
    ];
    if (expected) checked.push("the descriptor, against the expected digest");
    const notChecked: string[] = [];
    for (const archived of contents.snapshots) {
      const { manifest, layers } = archived;
      checkPortable(manifest, archived.name ?? manifest.digest);
      await openOmittedLayers(home, archived, sources, options);
      for (const each of layers) {
        const { member, layer } = each;
        const { integrity } = layer;
        if (reception.delta) checkRebuilt(reception.delta, manifest, each);
        const where = member?.path ?? `${layer.file} in the base`;
        const proven = (!member || checkContent(each, member)) && integrity;
        if (proven) checked.push(`${where}, against ${proven.algorithm} ${proven.digest}`);
        else
          notChecked.push(
            `${where}: ${integrity ? "it came before its descriptor in a stream" : "no hash was recorded when it was captured"}`,
          );
      }
    }
    const status = notChecked.length > 0 ? "unrecorded" : "verified";
    for (const { ref, manifestDigest } of imagesOf(contents)) {
      checked.push(`the manifest and configuration of image ${ref}, against ${manifestDigest}`);
      notChecked.push(`that the layers of image ${ref} were sound when saved: msb records no hash of them`);
    }
    if (contents.imageFiles.size === 0)
      notChecked.push(`the base image ${snapshot.imageRef}: it is not in the archive`);
    return { status, kind: "archive", snapshot, checked, notChecked, missing: [] };
  });
}

/** The inventory is at the end, so even this reads the whole archive. */
export async function inspectArchive(archive: ArchiveInput, options: CheckOptions): Promise<SnapshotRecord> {
  const reception = await receive(
    archive,
    { phase: "reading", hashes: "none", destination: NOWHERE, deltaBase: NOWHERE },
    options,
  );
  return headRecord(archive, reception, contentsOf(reception));
}

function headRecord(archive: ArchiveInput, { delta }: Reception, contents: Contents): SnapshotRecord {
  const { manifest, name } = contents.snapshots.at(-1) as ArchivedSnapshot;
  const notes = [
    ...(delta ? [`a delta against ${delta.base}`] : []),
    ...contents.snapshots.slice(0, -1).map((ancestor) => `holds the ancestor ${ancestor.manifest.digest}`),
    ...imagesOf(contents).map((image) => `holds the image ${image.ref}`),
  ];
  return {
    ...recordOf({ path: typeof archive === "string" ? archive : "-", name, manifest, allocatedBytes: null }),
    notes,
  };
}

/** Which SHA to compute is known only from a descriptor, and a repacked archive may have the disk first. */
function missedSha({ snapshots }: Contents): boolean {
  return snapshots.some(({ layers }) =>
    layers.some(({ layer, member }) => shaAlgorithmOf(layer.integrity) && member?.sha === null),
  );
}
