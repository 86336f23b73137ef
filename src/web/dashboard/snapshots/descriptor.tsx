import type { VNode } from "preact";
import { formatBytes } from "../../../cli/text.js";
import type { SnapshotJson } from "../../contract.js";
import { Badge, Code, Facts, localTime } from "../parts.js";
import { hrefOf, titleOf } from "./names.js";

export function Descriptor({ snapshot, parent }: { snapshot: SnapshotJson; parent: SnapshotJson | undefined }): VNode {
  const { integrity, labels, sizeBytes } = snapshot;
  const path = ["Path", <Code text={snapshot.reference} />] as const;
  if (!snapshot.digest) return <Facts rows={[path]} />;

  const missingParent = snapshot.parent && (
    <>
      <Code text={snapshot.parent} /> <Badge tone="warn">missing</Badge>
    </>
  );
  return (
    <div class="view">
      <Facts
        rows={[
          ["Created", localTime(snapshot.createdAt)],
          ["Parent", parent ? <a href={hrefOf(parent)}>{titleOf(parent)}</a> : (missingParent ?? "None")],
          ["Source sandbox", snapshot.sourceSandbox],
          ["Allocated", formatBytes(snapshot.allocatedBytes)],
          ["Disk", sizeBytes !== null && `${formatBytes(sizeBytes)}, ${snapshot.format}, ${snapshot.fstype}`],
          ["Generation", `msb ${snapshot.generation}, ${snapshot.scope} scope`],
          ["Image", snapshot.imageRef],
          ["Image manifest", <Code text={snapshot.imageManifestDigest} />],
          ["Digest", <Code text={snapshot.digest} />],
          ["Integrity", integrity ? <Code text={`${integrity.algorithm} ${integrity.digest}`} /> : "Not recorded"],
          path,
        ]}
      />
      {labels.length > 0 && <h2>Labels</h2>}
      <Facts rows={labels.map(([key, value]) => [key, <Code text={value} />])} />
    </div>
  );
}
