import type { VNode } from "preact";
import type { SnapshotJson } from "../../contract.js";
import { request } from "../api.js";
import { useLoad, useReloadOnReturn } from "../load.js";
import { Await, Empty, Problem } from "../parts.js";
import { useTitle } from "../router.js";
import { Changes } from "./changes.js";
import { Files } from "./files.js";
import { Graph } from "./graph.js";
import { Descriptor } from "./descriptor.js";
import { hrefOf, titleOf } from "./names.js";
import { Verify } from "./verify.js";

const TABS = { "": "Descriptor", files: "Files", changes: "Changes" };

interface Props {
  /** An id or a digest. */
  reference: string | undefined;
  tab: string | undefined;
  path: string;
}

export function SnapshotsPage({ reference, tab = "", path }: Props): VNode {
  const loaded = useLoad("", (signal) => request<{ snapshots: SnapshotJson[] }>("/snapshots", { signal }));
  useReloadOnReturn(loaded);
  const open = reference
    ? loaded.data?.snapshots.find(({ id, digest }) => reference === id || reference === digest)
    : undefined;
  useTitle(open ? titleOf(open) : "Snapshots");

  return (
    <main class="filled">
      <Await loaded={loaded}>
        {({ snapshots }) =>
          snapshots.length === 0 ? (
            <Empty title="No snapshots yet">
              <p>Capture a stopped sandbox, or load an archive:</p>
              <pre>{"msbsnap create base --from SANDBOX\nmsbsnap load base.tar.zst"}</pre>
            </Empty>
          ) : (
            <div class={reference ? "panes open" : "panes"}>
              <Graph snapshots={snapshots} open={open} tab={tab} />
              <section class="pane detail" aria-label="Snapshot">
                <a class="back" href="/">
                  ← All snapshots
                </a>
                {open ? (
                  <Detail key={open.id} snapshot={open} all={snapshots} tab={tab} path={path} />
                ) : (
                  <NoneOpen wanted={Boolean(reference)} />
                )}
              </section>
            </div>
          )
        }
      </Await>
    </main>
  );
}

function NoneOpen({ wanted }: { wanted: boolean }): VNode {
  return wanted ? (
    <Empty title="This snapshot is not here">
      <p>It may have been removed.</p>
    </Empty>
  ) : (
    <Empty title="Choose a snapshot">
      <p>See its descriptor, its files and what changed since its parent.</p>
      <p>
        <kbd>↑</kbd> <kbd>↓</kbd> move, <kbd>Enter</kbd> opens, <kbd>/</kbd> filters
      </p>
    </Empty>
  );
}

function Detail(props: { snapshot: SnapshotJson; all: SnapshotJson[]; tab: string; path: string }): VNode {
  const { snapshot, all, tab, path } = props;
  const parent = all.find(({ id }) => id === snapshot.parentId);
  return (
    <>
      <Verify snapshot={snapshot}>
        <h1>{titleOf(snapshot)}</h1>
      </Verify>
      <Problem error={snapshot.damage ? { message: snapshot.damage } : null} />
      {!snapshot.damage && (
        <nav class="tabs" aria-label="Views">
          {Object.entries(TABS).map(([part, label]) => (
            <a key={part} href={hrefOf(snapshot, part)} aria-current={part === tab ? "page" : undefined}>
              {label}
            </a>
          ))}
        </nav>
      )}
      {tab === "files" && !snapshot.damage ? (
        <Files key={path} snapshot={snapshot} path={path} />
      ) : tab === "changes" && !snapshot.damage ? (
        <Changes snapshot={snapshot} parent={parent} />
      ) : (
        <Descriptor snapshot={snapshot} parent={parent} />
      )}
    </>
  );
}
