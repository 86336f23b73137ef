import type { VNode } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { formatBytes, printable } from "../../../text.js";
import type { ChangeJson, DiffJson, SnapshotJson, TextChangeJson } from "../../contract.js";
import { matchesOf, oneOf } from "../../references.js";
import { Choice, Dialog, SearchField } from "../controls.js";
import { useContents } from "../load.js";
import { LongList } from "../long-list.js";
import { Age, Await, Badge, Empty, Name, Path } from "../parts.js";
import { hereWith, param, setParam } from "../router.js";
import { TextDiff } from "../text-diff.js";
import { Marks, snapshotMatcher } from "./marks.js";
import { pageOf, routeOf, titleOf } from "./names.js";

const TONES = { added: "good", changed: "warn", deleted: "bad" } as const;
const LAYOUTS = { unified: "Unified", split: "Side by side" };
const WITHOUT_TEXT = {
  text: "No line differs. The file is empty, or only its mode, its owner or another attribute changed.",
  binary: "This is not a text file.",
  too_large: "This change is too large to show.",
  unavailable: "One side is not a regular file, or lies in an image that is not in the cache.",
};

interface Props {
  snapshot: SnapshotJson;
  all: SnapshotJson[];
}

interface Pair {
  before: SnapshotJson;
  after: SnapshotJson;
}

export function Changes({ snapshot, all }: Props): VNode {
  const from = param("from");
  const before = oneOf(matchesOf(all, from || (snapshot.parentId ?? "")));
  return (
    <>
      <div class="heading place">
        <span class="muted">
          {before ? (
            <>
              Since {before.id === snapshot.parentId && "its parent, "}
              <a href={pageOf(before)}>{titleOf(before)}</a>
            </>
          ) : (
            "Nothing to compare with"
          )}
        </span>
        <OtherSnapshot key={from} snapshot={snapshot} all={all} />
      </div>
      {!before ? (
        <Empty
          title={
            from
              ? "The other snapshot is not here"
              : snapshot.missingParent
                ? "Its parent is missing"
                : "It has no parent"
          }
        >
          <p>
            Choose another snapshot to compare with. Everything that differs from the image is under{" "}
            <a href={pageOf(snapshot, "files")}>Files</a>.
          </p>
        </Empty>
      ) : (
        <Comparison before={before} after={snapshot} />
      )}
    </>
  );
}

function OtherSnapshot({ snapshot, all }: Props): VNode {
  const [filter, setFilter] = useState<string>();
  const field = useRef<HTMLInputElement>(null);
  const others = useMemo(() => {
    if (filter === undefined) return [];
    const matches = snapshotMatcher(filter);
    return all
      .filter((each) => each !== snapshot && !each.damage && matches(each))
      .toSorted((a, b) => Date.parse(b.createdAt) - Date.parse(a.createdAt));
  }, [all, filter]);
  const chosen = param("from");
  const close = (): void => setFilter(undefined);
  return (
    <>
      <button class="small" onClick={() => setFilter("")}>
        Compare with…
      </button>
      {filter !== undefined && (
        <Dialog title={`Compare ${titleOf(snapshot)} with`} onClose={close}>
          <div class="picker">
            <div class="toolbar">
              <SearchField label="Filter snapshots" field={field} value={filter} onChange={setFilter} />
              <button onClick={close}>Cancel</button>
            </div>
            <LongList
              label="Other snapshots"
              view={`others ${filter}`}
              field={field}
              items={others}
              hrefOf={({ id }) => (id === chosen ? undefined : hereWith({ from: id, path: null }))}
            >
              {(other) => (
                <>
                  <Name text={titleOf(other)} />
                  {other.id === chosen && <Badge tone="good">chosen</Badge>}
                  {other.id === snapshot.parentId && <Badge tone="plain">parent</Badge>}
                  <Marks snapshot={other} />
                  <span class="age">
                    <Age time={other.createdAt} />
                  </span>
                </>
              )}
            </LongList>
          </div>
        </Dialog>
      )}
    </>
  );
}

function Comparison({ before, after }: Pair): VNode {
  const route = routeOf(after, "diff", { from: before.id });
  const loaded = useContents<DiffJson>(route, { withProgress: true });
  const path = param("path");
  const open = path && loaded.data?.changes.find((change) => change.path === path);
  return (
    <Await loaded={loaded} label="Comparing">
      {({ changes, notes }) =>
        open ? (
          <TextChange {...{ before, after, ...open }} />
        ) : (
          <>
            {changes.length > 0 ? (
              <ChangeList {...{ before, after, changes }} />
            ) : (
              <Empty title="No changes">
                <p>Its files are the same as those of {titleOf(before)}.</p>
              </Empty>
            )}
            {notes.length > 0 && (
              <details class="small-print muted">
                <summary>Not everything could be compared</summary>
                {printable(notes.join(" "))}
              </details>
            )}
          </>
        )
      }
    </Await>
  );
}

function ChangeList({ before, after, changes }: Pair & Pick<DiffJson, "changes">): VNode {
  const filter = param("filter");
  const field = useRef<HTMLInputElement>(null);
  const shown = useMemo(() => {
    const wanted = filter.toLowerCase();
    return changes.filter(({ path }) => path.toLowerCase().includes(wanted));
  }, [changes, filter]);
  const tally = Object.keys(TONES).map(
    (kind) => `${shown.filter(({ change }) => change === kind).length.toLocaleString("en")} ${kind}`,
  );
  const linkOf = ({ path, change, type }: ChangeJson): string | undefined => {
    if (type === "file") return hereWith({ path });
    // A path that is gone opens as the other snapshot had it.
    return type ? pageOf(change === "deleted" ? before : after, "files", { path }) : undefined;
  };
  return (
    <>
      <div class="toolbar">
        <SearchField label="Filter paths" field={field} value={filter} onChange={(text) => setParam("filter", text)} />
        <span class="muted" role="status">
          {tally.join(", ")}
        </span>
      </div>
      <LongList
        label={`Changes since ${titleOf(before)}`}
        view={["changes", before.id, after.id, filter].join()}
        field={field}
        items={shown}
        inheritsFocus
        hrefOf={linkOf}
      >
        {(change) => (
          <>
            <span class="kind">
              <Badge tone={TONES[change.change]}>{change.change}</Badge>
            </span>
            <Path {...change} />
            <span class="amount effect" title={effectOf(change)}>
              {effectOf(change)}
            </span>
          </>
        )}
      </LongList>
    </>
  );
}

function effectOf({ images, sizeBefore, sizeAfter, targetBefore, targetAfter }: ChangeJson): string {
  if (images) return "the images differ";
  const sideOf = (size: number | null, target: string | undefined): string[] =>
    target !== undefined ? [`link to ${printable(target)}`] : size === null ? [] : [formatBytes(size)];
  return [...sideOf(sizeBefore, targetBefore), ...sideOf(sizeAfter, targetAfter)].join(" → ");
}

function TextChange({ before, after, path, change }: Pair & ChangeJson): VNode {
  const loaded = useContents<TextChangeJson>(routeOf(after, "patch", { from: before.id, path }));
  const layout = param("layout") === "split" ? "split" : "unified";
  return (
    <>
      <div class="heading">
        <nav class="crumbs" aria-label="Path">
          <a href={hereWith({ path: null })}>All changes</a>
          <span aria-hidden="true">·</span>
          <span>{printable(path)}</span>
        </nav>
        <Choice label="Layout" options={LAYOUTS} value={layout} onChange={(chosen) => setParam("layout", chosen)} />
      </div>
      <Await loaded={loaded} label="Comparing">
        {({ kind, hunks }) => (
          <>
            {hunks.length > 0 ? (
              <TextDiff label="Text change" hunks={hunks} split={layout === "split"} />
            ) : (
              <p class="muted">{WITHOUT_TEXT[kind]}</p>
            )}
            <p class="links small-print">
              {change !== "added" && <a href={pageOf(before, "files", { path })}>Open it in {titleOf(before)}</a>}
              {change !== "deleted" && <a href={pageOf(after, "files", { path })}>Open it in {titleOf(after)}</a>}
            </p>
          </>
        )}
      </Await>
    </>
  );
}
