import type { RefObject, VNode } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { formatBytes, printable } from "../../../text.js";
import type { FileJson, FoundJson, ListingJson, SnapshotJson } from "../../contract.js";
import { Choice, SearchField } from "../controls.js";
import { useContents } from "../load.js";
import { LongList } from "../long-list.js";
import { Await, Badge, counted, Empty, Path, SizeBar, Working } from "../parts.js";
import { param, setParam } from "../router.js";
import { Crumbs } from "./crumbs.js";
import { Download } from "./download.js";
import { File } from "./file.js";
import { baseName, pageOf, routeOf } from "./names.js";

/** A search reads every folder of the disk, so it waits for a pause in the typing. */
const TYPING_PAUSE_MS = 250;
const ORDERS = { "": "By name", size: "Largest first" };

interface Props {
  snapshot: SnapshotJson;
  field: RefObject<HTMLInputElement | null>;
}

export function Files({ snapshot }: { snapshot: SnapshotJson }): VNode {
  const field = useRef<HTMLInputElement>(null);
  const typed = param("find");
  const [settled, setSettled] = useState(typed);
  useEffect(() => {
    const timer = setTimeout(setSettled, TYPING_PAUSE_MS, typed);
    return () => clearTimeout(timer);
  }, [typed]);
  return (
    <>
      <div class="toolbar">
        <SearchField
          label="Find a file by name"
          field={field}
          value={typed}
          onChange={(text) => setParam("find", text)}
        />
        <Choice label="Order" options={ORDERS} value={param("sort")} onChange={(order) => setParam("sort", order)} />
      </div>
      {!typed.trim() ? (
        <Place snapshot={snapshot} field={field} path={param("path") || "/"} />
      ) : typed === settled ? (
        <Found snapshot={snapshot} field={field} text={typed.trim()} />
      ) : (
        <Working label="Searching" />
      )}
    </>
  );
}

function Place({ snapshot, field, path }: Props & { path: string }): VNode {
  const loaded = useContents<ListingJson>(routeOf(snapshot, "files", { path }));
  // A path may lead through a symlink.
  const entry = loaded.data?.entry;
  return (
    <>
      <div class="heading place" key={path}>
        <Crumbs snapshot={snapshot} tab="files" path={entry?.path ?? path} />
        {entry?.type === "file" && <Download snapshot={snapshot} path={entry.path} />}
        {entry?.type === "directory" && <Download snapshot={snapshot} path={entry.path} folder />}
      </div>
      <Await loaded={loaded} label="Reading the disk">
        {({ entry, files }) =>
          entry.type !== "directory" ? (
            <File snapshot={snapshot} file={entry} />
          ) : files.length === 0 ? (
            <Empty title="Nothing was written here">
              <p>A snapshot holds what the guest wrote. Files that come from the image are not listed.</p>
            </Empty>
          ) : (
            <>
              <FileList {...{ snapshot, field, files }} label="Files" view={path} totalled nameOf={entryName} />
              <p class="footer muted">What the guest wrote, without the image's files, by the space that it takes.</p>
            </>
          )
        }
      </Await>
    </>
  );
}

function Found({ snapshot, field, text }: Props & { text: string }): VNode {
  const glob = /[*?[]/.test(text) ? text : `*${text}*`;
  const loaded = useContents<FoundJson>(routeOf(snapshot, "find", { glob }));
  return (
    <Await loaded={loaded} label="Searching">
      {({ files, more }) =>
        files.length === 0 ? (
          <Empty title="No file has that name">
            <p>
              Type a part of a name, or a pattern such as <code>*.log</code>. The image's files are not searched.
            </p>
          </Empty>
        ) : (
          <>
            <FileList {...{ snapshot, field, files }} label="Found" view={glob} nameOf={(file) => <Path {...file} />} />
            <p class="footer muted" role="status">
              {more
                ? `The first ${counted(files.length, "result")}. Type more to see others.`
                : counted(files.length, "result")}
            </p>
          </>
        )
      }
    </Await>
  );
}

function entryName({ path, type, target }: FileJson): VNode {
  return (
    <span class={`name entry ${type}`} title={baseName(path)}>
      {baseName(path)}
      {type === "directory" && "/"}
      {target !== null && <span class="muted"> → {printable(target)}</span>}
    </span>
  );
}

interface ListProps extends Props {
  label: string;
  view: string;
  files: readonly FileJson[];
  /** Whether a folder's size covers what is in it. In a search's results it does not. */
  totalled?: boolean;
  nameOf: (file: FileJson) => VNode;
}

function FileList({ snapshot, field, label, view, files, totalled, nameOf }: ListProps): VNode {
  const largestFirst = useMemo(() => files.toSorted((a, b) => b.allocatedBytes - a.allocatedBytes), [files]);
  const order = param("sort");
  return (
    <LongList
      label={label}
      view={[label, snapshot.id, order, view].join()}
      field={field}
      items={order === "size" ? largestFirst : files}
      inheritsFocus
      hrefOf={({ path, type }) => (type === "whiteout" ? undefined : pageOf(snapshot, "files", { path }))}
    >
      {(file) => (
        <>
          {nameOf(file)}
          {file.opaque && <Badge tone="plain">hides the image's files</Badge>}
          {file.type === "file" && file.sizeBytes > file.allocatedBytes + 4096 && (
            <Badge tone="plain">sparse, {formatBytes(file.sizeBytes)} long</Badge>
          )}
          {file.type === "whiteout" ? (
            <Badge tone="plain">deleted from the image</Badge>
          ) : (
            (totalled || file.type !== "directory") && (
              <SizeBar bytes={file.allocatedBytes} largest={largestFirst[0]?.allocatedBytes ?? 0} />
            )
          )}
        </>
      )}
    </LongList>
  );
}
