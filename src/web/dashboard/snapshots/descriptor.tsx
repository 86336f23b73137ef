import type { ComponentChildren, VNode } from "preact";
import { formatBytes, printable } from "../../../text.js";
import type { SnapshotJson } from "../../contract.js";
import { Badge, Code, Facts, localTime } from "../parts.js";
import { pageOf, titleOf } from "./names.js";

export function Descriptor({ snapshot, all }: { snapshot: SnapshotJson; all: SnapshotJson[] }): VNode {
  const { integrity, labels, sizeBytes, allocatedBytes, sharedBytes, missingParent, group } = snapshot;
  const path = ["Path", <Code text={snapshot.reference} />] as const;
  if (!snapshot.digest) return <Facts rows={[path]} />;

  const absent = missingParent && (
    <>
      <Code text={missingParent} /> <Badge tone="warn">missing</Badge>
    </>
  );
  const shared = sharedBytes ? `, of which ${formatBytes(sharedBytes)} is shared` : "";
  const head = group !== null && linksTo(all.filter((each) => each.group === group && each.head));
  return (
    <div class="view">
      <Facts
        rows={[
          ["Created", localTime(snapshot.createdAt)],
          ["Parent", linksTo(all.filter(({ id }) => id === snapshot.parentId)) || absent || "None"],
          ["Children", linksTo(all.filter(({ parentId }) => parentId === snapshot.id)) || "None"],
          ["Group", group && printable(group)],
          ["Group's head", group && (snapshot.head ? "This snapshot" : head || "None")],
          ["Source sandbox", snapshot.sourceSandbox],
          ["Space", `${formatBytes(allocatedBytes)}${shared}`],
          ["Disk", sizeBytes !== null && `${formatBytes(sizeBytes)}, ${snapshot.format}, ${snapshot.fstype}`],
          ["Generation", `${snapshot.generation}, ${snapshot.scope} scope`],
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

function linksTo(snapshots: SnapshotJson[]): ComponentChildren {
  return (
    snapshots.length > 0 && (
      <span class="links">
        {snapshots.map((each) => (
          <a key={each.id} href={pageOf(each)}>
            {titleOf(each)}
          </a>
        ))}
      </span>
    )
  );
}
