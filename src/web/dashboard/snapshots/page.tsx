import type { VNode } from "preact";
import { printable } from "../../../text.js";
import type { SnapshotJson } from "../../contract.js";
import { matchesOf, oneOf } from "../../references.js";
import { useLive } from "../load.js";
import { Await, Empty, Problem } from "../parts.js";
import { param, useTitle } from "../router.js";
import { Actions } from "./actions.js";
import { Changes } from "./changes.js";
import { Descriptor } from "./descriptor.js";
import { Files } from "./files.js";
import { Graph } from "./graph.js";
import { Marks } from "./marks.js";
import { pageOf, titleOf } from "./names.js";
import { Space } from "./space.js";
import { verdictChanges } from "./verdicts.js";
import { Verification } from "./verify.js";

const TABS = [
  { tab: "", label: "Descriptor", View: Descriptor },
  { tab: "files", label: "Files", View: Files },
  { tab: "space", label: "Space", View: Space },
  { tab: "changes", label: "Changes", View: Changes },
] as const;

export function SnapshotsPage({
  reference,
  tab = "",
}: {
  reference: string | undefined;
  tab: string | undefined;
}): VNode {
  const loaded = useLive<{ snapshots: SnapshotJson[] }>("/snapshots");
  verdictChanges.use();
  const matches = matchesOf(loaded.data?.snapshots ?? [], reference ?? "");
  const open = oneOf(matches);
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
                <a class="back" href={pageOf(null)}>
                  ← All snapshots
                </a>
                {open ? (
                  <Detail key={open.id} snapshot={open} all={snapshots} tab={tab} reload={loaded.reload} />
                ) : (
                  <NoneOpen reference={reference} matches={matches} />
                )}
              </section>
            </div>
          )
        }
      </Await>
    </main>
  );
}

function NoneOpen({ reference, matches }: { reference: string | undefined; matches: SnapshotJson[] }): VNode {
  if (!reference) {
    return (
      <Empty title="Choose a snapshot">
        <p>See its descriptor, its files, what takes its space and what changed.</p>
        <p>
          <kbd>↑</kbd> <kbd>↓</kbd> move, <kbd>Enter</kbd> opens, <kbd>/</kbd> filters
        </p>
      </Empty>
    );
  }
  return matches.length > 0 ? (
    <Empty title={`Several snapshots match ${printable(reference)}`}>
      {matches.map((match) => (
        <a key={match.id} href={pageOf(match)}>
          {printable(match.reference)}
        </a>
      ))}
    </Empty>
  ) : (
    <Empty title="This snapshot is not here">
      <p>It may have been removed or renamed.</p>
    </Empty>
  );
}

interface DetailProps {
  snapshot: SnapshotJson;
  all: SnapshotJson[];
  tab: string;
  reload: () => Promise<void>;
}

function Detail({ snapshot, all, tab, reload }: DetailProps): VNode {
  const open = (!snapshot.damage && TABS.find((each) => each.tab === tab)) || TABS[0];
  // Files and Space are two views of one folder.
  const folder = { path: open.tab === "files" || open.tab === "space" ? param("path") : "" };
  return (
    <>
      <div class="heading">
        <div class="title">
          <h1>{titleOf(snapshot)}</h1>
          <Marks snapshot={snapshot} />
        </div>
        <Actions snapshot={snapshot} all={all} reload={reload} />
      </div>
      <div aria-live="polite">
        {snapshot.damage ? <Problem error={{ message: snapshot.damage }} /> : <Verification snapshot={snapshot} />}
      </div>
      {!snapshot.damage && (
        <nav class="tabs" aria-label="Views">
          {TABS.map((each) => (
            <a
              key={each.tab}
              href={pageOf(snapshot, each.tab, each.tab === "files" || each.tab === "space" ? folder : {})}
              aria-current={each === open ? "page" : undefined}
            >
              {each.label}
            </a>
          ))}
        </nav>
      )}
      <open.View snapshot={snapshot} all={all} />
    </>
  );
}
