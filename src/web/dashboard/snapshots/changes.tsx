import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { formatBytes, printable } from "../../../cli/text.js";
import type { ChangeJson, SnapshotJson } from "../../contract.js";
import { requestWithProgress } from "../api.js";
import { useLoad } from "../load.js";
import { LongList } from "../long-list.js";
import { Await, Badge, Empty } from "../parts.js";
import { hrefOf, titleOf } from "./names.js";

const TONES = { added: "good", changed: "warn", deleted: "bad" } as const;

interface Pair {
  snapshot: SnapshotJson;
  parent: SnapshotJson;
}

export function Changes({ snapshot, parent }: { snapshot: SnapshotJson; parent: SnapshotJson | undefined }): VNode {
  if (parent) return <Comparison snapshot={snapshot} parent={parent} />;
  return (
    <Empty title={snapshot.parent ? "Its parent is missing" : "It has no parent"}>
      <p>
        {snapshot.parent && "Load the parent to compare the two. "}
        Everything that differs from the image is under <a href={hrefOf(snapshot, "files")}>Files</a>.
      </p>
    </Empty>
  );
}

function Comparison({ snapshot, parent }: Pair): VNode {
  const href = `${hrefOf(snapshot, "diff")}?from=${parent.id}`;
  const loaded = useLoad(href, (signal, onProgress) =>
    requestWithProgress<{ changes: ChangeJson[] }>(href, { signal }, onProgress),
  );
  return (
    <Await loaded={loaded} label="Comparing">
      {({ changes }) =>
        changes.length > 0 ? (
          <ChangeList {...{ snapshot, parent, changes }} />
        ) : (
          <Empty title="No changes">
            <p>Its files are the same as those of {titleOf(parent)}.</p>
          </Empty>
        )
      }
    </Await>
  );
}

function ChangeList({ snapshot, parent, changes }: Pair & { changes: ChangeJson[] }): VNode {
  const [filter, setFilter] = useState("");
  const shown = useMemo(() => changes.filter(({ path }) => path.includes(filter)), [changes, filter]);
  const tally = Object.keys(TONES).map(
    (kind) => `${shown.filter(({ change }) => change === kind).length.toLocaleString("en")} ${kind}`,
  );
  // A path that is gone opens as the parent had it.
  const linkOf = ({ path, change, type }: ChangeJson): string | undefined =>
    type ? hrefOf(change === "deleted" ? parent : snapshot, "files", path) : undefined;
  return (
    <>
      <div class="toolbar">
        <input
          type="search"
          aria-label="Filter paths"
          placeholder="Filter paths"
          value={filter}
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
        <span class="muted" role="status">
          {tally.join(", ")}
        </span>
      </div>
      <LongList key={filter} label={`Changes since ${titleOf(parent)}`} items={shown} hrefOf={linkOf}>
        {({ path, change, type, sizeBefore, sizeAfter, images }) => (
          <>
            <span class="kind">
              <Badge tone={TONES[change]}>{change}</Badge>
            </span>
            <span class="name path" title={printable(path)}>
              <bdi>{printable(type === "directory" ? path.replace(/\/?$/, "/") : path)}</bdi>
            </span>
            <span class="amount">
              {images && "the images differ"}
              {[sizeBefore, sizeAfter].flatMap((size) => (size === null ? [] : formatBytes(size))).join(" → ")}
            </span>
          </>
        )}
      </LongList>
      <div class="footer muted">
        <span>
          Compared with <a href={hrefOf(parent)}>{titleOf(parent)}</a>.
        </span>
      </div>
    </>
  );
}
