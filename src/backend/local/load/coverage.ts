// What an archive would install that the expected digest says nothing of. Load and verify ask the same question.
import type { ArchivedSnapshot, Contents } from "../../../archive/contents.js";
import { imagesOf } from "../../../archive/proof.js";
import { titleOf } from "../../../artifact/directory.js";
import type { Pin } from "../../../artifact/expect.js";
import type { OmittedLayers } from "./bases.js";

/** Which of a snapshot's layers were compared with a hash that came from its own descriptor. */
export interface Compared {
  /** All that the archive holds. */
  readonly held: boolean;
  /** All that a delta of msb 0.7 takes from its base, if any. */
  readonly omitted: boolean;
}

export function comparedOf(held: boolean, base: OmittedLayers | null): Compared {
  return { held, omitted: !base || base.provenBy === "delta" };
}

/** `compared` has an entry for each snapshot, in their order. */
export function uncoveredBy(pin: Pin, contents: Contents, compared: readonly Compared[]): string[] {
  if (pin === null) return [];
  const { snapshots } = contents;
  const fromBases = snapshots.flatMap((snapshot, index) =>
    compared[index]?.omitted ? [] : `the layers that ${title(snapshot)} takes from its base`,
  );
  if (pin === "whole") return fromBases;

  // msb 0.7 names a parent by an id, which any descriptor can claim.
  const newestUnpinned = snapshots.findLastIndex(({ descriptor }, index) => {
    const child = snapshots[index + 1];
    return child && child.descriptor.parent !== descriptor.digest;
  });
  const ofSnapshots = snapshots.flatMap((snapshot, index) => {
    if (index <= newestUnpinned) return `the ancestor ${title(snapshot)}, which is not named by its digest`;
    const { generation, labels } = snapshot.descriptor;
    return [
      ...(compared[index]?.held ? [] : [`the disk of ${title(snapshot)}, which was compared with no recorded hash`]),
      ...(generation === "0.7" && labels.length > 0 ? [`the labels of ${title(snapshot)}`] : []),
    ];
  });
  return [...fromBases, ...ofSnapshots, ...imagesOf(contents).map(({ ref }) => `the layers of image ${ref}`)];
}

function title({ descriptor }: ArchivedSnapshot): string {
  return titleOf({ name: null, descriptor, path: "" });
}
