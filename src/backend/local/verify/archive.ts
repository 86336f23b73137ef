import { statSync } from "node:fs";
import { type ArchivedSnapshot, type Contents, contentsOf } from "../../../archive/contents.js";
import { namingArchive } from "../../../archive/damage.js";
import { checkContent, checkRebuilt, imagesOf } from "../../../archive/proof.js";
import { receive, type Received, type ReceivedArchive, type ReceivePlan } from "../../../archive/receive.js";
import type { ArchiveInput } from "../../../archive/types.js";
import { checkHasDisk } from "../../../artifact/convert.js";
import { checkExpected, parseExpected } from "../../../artifact/expect.js";
import { shaAlgorithmOf } from "../../../artifact/integrity.js";
import type { Disk } from "../../../disk/disk.js";
import { type Sources, withSources } from "../../../disk/source-file.js";
import { HEAD_BYTES } from "../../../image/erofs-form.js";
import { checkForm } from "../../../image/incoming.js";
import type { Home } from "../../../msb/home.js";
import type { SnapshotRecord } from "../../backend.js";
import { recordOf } from "../../record.js";
import { type OmittedLayers, type OpenBase, openOmittedLayers, withDeltaBase } from "../load/bases.js";
import { type Compared, comparedOf, uncoveredBy } from "../load/coverage.js";
import type { CheckOptions, CheckReport } from "./types.js";

const NOWHERE = async (): Promise<null> => null;

/** What a check has to say of one snapshot's layers. */
interface Findings {
  readonly checked: readonly string[];
  /** Layers that were compared with no hash from the time of their capture. */
  readonly unproven: readonly string[];
  readonly compared: Compared;
}

export function checkArchive(
  home: Home,
  archive: ArchiveInput,
  expected: string | null,
  options: CheckOptions,
): Promise<CheckReport> {
  const work = async (sources: Sources, openBase: OpenBase): Promise<CheckReport> => {
    let base: Promise<Disk> | undefined;
    const deltaBase: ReceivePlan["deltaBase"] = (delta) => (base ??= openBase(delta, sources));
    const plan = { phase: "verifying", hashes: "all", imageHeads: true, destination: NOWHERE, deltaBase } as const;
    let received = await receive(archive, plan, options);
    if (missedSha(contentsOf(received)) && typeof archive === "string" && statSync(archive).isFile()) {
      received = await receive(archive, { ...plan, descriptors: received.descriptors }, options);
    }
    const contents = contentsOf(received);
    const snapshot = headRecord(archive, received, contents);
    const pin = checkExpected(expected, snapshot.digest, received.digest);

    const findings: Findings[] = [];
    for (const archived of contents.snapshots) {
      checkHasDisk(archived.descriptor, archived.name ?? archived.descriptor.digest);
      findings.push(checkLayersOf(archived, received, await openOmittedLayers(home, archived, sources, options)));
    }
    const unproven = findings.flatMap((each) => each.unproven);
    const uncovered = uncoveredBy(
      pin,
      contents,
      findings.map((each) => each.compared),
    );
    const checked = [
      contents.hasInventory ? "every member, against the archive's inventory" : "the archive's structure",
      ...(pin ? [`${pin === "whole" ? "every member and name" : "the descriptor"}, against the expected digest`] : []),
      ...findings.flatMap((each) => each.checked),
    ];
    const notChecked = [
      ...unproven.map((text) => (pin === "whole" ? `what happened before the save to ${text}` : text)),
      ...uncovered.map((text) => `${text}: only the archive's own word, not the expected digest, stands for this`),
      ...(pin === "snapshot" && snapshot.name !== null ? ["its name: only an archive digest covers that"] : []),
    ];
    for (const image of imagesOf(contents)) {
      for (const file of image.objects) {
        const { size, head } = contents.imageFiles.get(file) as Received;
        checkForm(image, file, { size, head: Buffer.concat([head as Buffer], HEAD_BYTES) });
      }
      checked.push(`the manifest and configuration of image ${image.ref}, against ${image.manifestDigest}`);
      notChecked.push(`that the layers of image ${image.ref} were sound when saved: msb records no hash of them`);
    }
    if (contents.imageFiles.size === 0)
      notChecked.push(`the base image ${snapshot.imageRef}: it is not in the archive`);
    // An archive digest stands in for a hash that a descriptor lacks.
    const isProven = uncovered.length === 0 && (pin === "whole" || unproven.length === 0);
    const status = isProven ? "verified" : "unrecorded";
    return { status, kind: "archive", snapshot, archiveDigest: received.digest, checked, notChecked, missing: [] };
  };
  const attempt = (openBase: OpenBase): Promise<CheckReport> => withSources((sources) => work(sources, openBase));
  return namingArchive(archive, () => withDeltaBase(home, archive, options, attempt));
}

/** The inventory is at the end, so even this reads the whole archive. */
export function inspectArchive(archive: ArchiveInput, options: CheckOptions): Promise<SnapshotRecord> {
  return namingArchive(archive, async () => {
    const plan = { phase: "reading", hashes: "none", destination: NOWHERE, deltaBase: NOWHERE } as const;
    const received = await receive(archive, plan, options);
    const record = headRecord(archive, received, contentsOf(received));
    checkExpected(parseExpected(options.expect), record.digest, received.digest);
    return record;
  });
}

function checkLayersOf({ files }: ArchivedSnapshot, { delta }: ReceivedArchive, base: OmittedLayers | null): Findings {
  const [checked, unproven]: [string[], string[]] = [[], []];
  let held = true;
  for (const each of files) {
    const { member, file } = each;
    const { integrity } = file;
    if (delta) checkRebuilt(delta, each);
    const where = member?.path ?? `${file.file} in the base`;
    const isCompared = member ? checkContent(each, member) : base?.provenBy === "delta";
    if (member) held &&= isCompared;
    if (!integrity) unproven.push(`${where}: no hash was recorded when it was captured`);
    else if (isCompared) checked.push(`${where}, against ${integrity.algorithm} ${integrity.digest}`);
    else if (member) unproven.push(`${where}: it came before its descriptor in a stream`);
    else if (base?.provenBy === "base") checked.push(`${where}, against the hash that the base records`);
    else unproven.push(`${where}: the base here records no hash`);
  }
  return { checked, unproven, compared: comparedOf(held, base) };
}

function headRecord(archive: ArchiveInput, { delta, digest }: ReceivedArchive, contents: Contents): SnapshotRecord {
  const { descriptor, name } = contents.snapshots.at(-1) as ArchivedSnapshot;
  const notes = [
    ...(delta ? [`a delta against ${delta.base}`] : []),
    ...contents.snapshots.slice(0, -1).map((ancestor) => `holds the ancestor ${ancestor.descriptor.digest}`),
    ...imagesOf(contents).map((image) => `holds the image ${image.ref}`),
  ];
  return {
    ...recordOf({ path: typeof archive === "string" ? archive : "-", name, descriptor, allocatedBytes: null }),
    archiveDigest: digest,
    notes,
  };
}

/** Which SHA to compute is known only from a descriptor, and a repacked archive may have the disk first. */
function missedSha({ snapshots }: Contents): boolean {
  return snapshots.some(({ files }) =>
    files.some(({ file, member }) => shaAlgorithmOf(file.integrity) && member?.sha === null),
  );
}
