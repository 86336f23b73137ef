import type { VNode } from "preact";
import { useMemo, useRef } from "preact/hooks";
import { formatBytes, printable, shortDigest } from "../../../text.js";
import type { RemoteJson } from "../../contract.js";
import { Choice, SearchField } from "../controls.js";
import { matcherOf, type Searchable } from "../filter.js";
import { useLive } from "../load.js";
import { LongList } from "../long-list.js";
import { Age, Await, Badge, Code, Empty, Name } from "../parts.js";
import { param, setParam, useTitle } from "../router.js";
import { titleOf } from "../snapshots/names.js";

const PLACES = {
  both: { text: "here and there", tone: "good" },
  there: { text: "only there", tone: "busy" },
  here: { text: "only here", tone: "warn" },
} as const;

interface Row extends Searchable {
  readonly title: string;
  readonly place: keyof typeof PLACES;
  readonly localId: string | null;
  readonly createdAt: string;
  readonly damage: string | null;
  readonly condition: string;
  /** On the remote, if it were stored alone. */
  readonly bytes: number | null;
}

export function RemotePage(): VNode {
  const loaded = useLive<RemoteJson>("/remote");
  useTitle("Remote");
  return (
    <main class="page column">
      <div class="title">
        <h1>Remote</h1>
        <span class="muted">{loaded.data && <Code text={loaded.data.remote} />}</span>
      </div>
      <Await loaded={loaded} label="Reading the remote">
        {(remote) => (
          <>
            <Savings {...remote} />
            <Comparison remote={remote} />
          </>
        )}
      </Await>
    </main>
  );
}

function Savings({ storedBytes, unsharedBytes }: RemoteJson): VNode {
  const saved = Math.max(0, unsharedBytes - storedBytes);
  const figures = [
    ["Stored there", formatBytes(storedBytes)],
    ["Without sharing", formatBytes(unsharedBytes)],
    ["Sharing saves", `${formatBytes(saved)}${saved ? ` · ${Math.floor((100 * saved) / unsharedBytes)}%` : ""}`],
  ];
  return (
    <dl class="figures">
      {figures.map(([term, value]) => (
        <div key={term}>
          <dt>{term}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

function rowsOf({ snapshots, onlyHere }: RemoteJson): Row[] {
  const there = snapshots.map(({ snapshot, names, bytes, localId }): Row => {
    const title = printable(names.join(", ")) || shortDigest(snapshot.digest);
    return { ...snapshot, title, words: names, bytes, localId, place: localId ? "both" : "there" };
  });
  const here = onlyHere.map((each): Row => ({
    ...each,
    title: titleOf(each),
    words: [each.name ?? ""],
    bytes: null,
    localId: each.id,
    place: "here",
  }));
  return [...there, ...here].toSorted((a, b) => Date.parse(b.createdAt) - Date.parse(a.createdAt));
}

function Comparison({ remote }: { remote: RemoteJson }): VNode {
  const [filter, place] = [param("q"), param("place")];
  const field = useRef<HTMLInputElement>(null);
  const all = useMemo(() => rowsOf(remote), [remote]);
  const matching = useMemo(() => all.filter(matcherOf(filter)), [all, filter]);
  const rowsIn = (wanted: string): Row[] => matching.filter((row) => !wanted || row.place === wanted);
  const options = Object.fromEntries(
    Object.entries({ "": "All", there: "Only there", here: "Only here" }).map(([value, label]) => [
      value,
      `${label} ${rowsIn(value).length.toLocaleString("en")}`,
    ]),
  );
  const rows = rowsIn(place);
  return (
    <>
      <div class="toolbar">
        <SearchField
          label="Filter snapshots"
          shortcut="/"
          field={field}
          value={filter}
          onChange={(text) => setParam("q", text)}
        />
        <Choice label="Place" options={options} value={place} onChange={(value) => setParam("place", value)} />
      </div>
      {rows.length === 0 ? (
        <Empty title={all.length > 0 ? "Nothing matches" : "No snapshots here or there"} />
      ) : (
        <LongList
          label="Snapshots here and there"
          view={["remote", place, filter].join()}
          field={field}
          items={rows}
          hrefOf={({ localId }) => (localId ? `/snapshots/${localId}` : undefined)}
        >
          {(row) => (
            <>
              <Name text={row.title} />
              {row.damage && (
                <span title={printable(row.damage)}>
                  <Badge tone="bad">{row.condition.replace("_", " ")}</Badge>
                </span>
              )}
              <Badge tone={PLACES[row.place].tone}>{PLACES[row.place].text}</Badge>
              <span class="age">{!row.damage && <Age time={row.createdAt} />}</span>
              <span class="amount">{row.bytes !== null && formatBytes(row.bytes)}</span>
            </>
          )}
        </LongList>
      )}
      <p class="footer muted">
        <span>
          A size is what that snapshot would take there alone. Move one with <code>msbsnap push</code> or{" "}
          <code>msbsnap pull</code>.
        </span>
      </p>
    </>
  );
}
