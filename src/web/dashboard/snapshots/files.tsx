import { Fragment, type VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { formatBytes, printable } from "../../../cli/text.js";
import type { FileJson, SnapshotJson } from "../../contract.js";
import { request, textOf } from "../api.js";
import { useAction, useLoad } from "../load.js";
import { LongList } from "../long-list.js";
import { Await, Badge, Code, Empty, Facts, localTime, Problem, SizeBar, TextBlock } from "../parts.js";
import { hrefOf } from "./names.js";

const PREVIEW_CHARACTERS = 100_000;

export function Files({ snapshot, path }: { snapshot: SnapshotJson; path: string }): VNode {
  const href = hrefOf(snapshot, "files", path);
  const loaded = useLoad(href, (signal) => request<{ files: FileJson[] }>(href, { signal }));
  const names = path.split("/").filter(Boolean);
  return (
    <>
      <nav class="crumbs" aria-label="Path">
        <a href={hrefOf(snapshot, "files")}>All files</a>
        {names.map((name, index) => (
          <Fragment key={index}>
            <span aria-hidden="true">/</span>
            <a href={hrefOf(snapshot, "files", `/${names.slice(0, index + 1).join("/")}`)}>{printable(name)}</a>
          </Fragment>
        ))}
      </nav>
      <Await loaded={loaded} label="Reading the disk">
        {({ files }) =>
          files[0]?.path === path ? <File snapshot={snapshot} file={files[0]} /> : <Folder {...{ snapshot, files }} />
        }
      </Await>
    </>
  );
}

function Folder({ snapshot, files }: { snapshot: SnapshotJson; files: FileJson[] }): VNode {
  const [bySize, setBySize] = useState(false);
  const largestFirst = useMemo(() => files.toSorted((a, b) => b.sizeBytes - a.sizeBytes), [files]);
  if (files.length === 0) {
    return (
      <Empty title="Nothing was written here">
        <p>A snapshot holds what the guest wrote. Files that come from the image are not listed.</p>
      </Empty>
    );
  }
  return (
    <>
      <LongList
        label="Files"
        items={bySize ? largestFirst : files}
        inheritsFocus
        hrefOf={({ path, type }) => (type === "whiteout" ? undefined : hrefOf(snapshot, "files", path))}
      >
        {({ path, type, target, opaque, sizeBytes }) => (
          <>
            <span class={`name ${type}`}>
              {printable(path.slice(path.lastIndexOf("/") + 1))}
              {type === "directory" && "/"}
              {target !== null && <span class="muted"> → {printable(target)}</span>}
            </span>
            {opaque && <Badge tone="plain">hides the image's files</Badge>}
            {type === "whiteout" ? (
              <Badge tone="plain">deleted from the image</Badge>
            ) : (
              <SizeBar bytes={sizeBytes} largest={largestFirst[0]?.sizeBytes ?? 0} />
            )}
          </>
        )}
      </LongList>
      <div class="footer">
        <span class="muted">What the guest wrote, without the image's files.</span>
        <label class="choice">
          <input type="checkbox" checked={bySize} onChange={() => setBySize(!bySize)} />
          Largest first
        </label>
      </div>
    </>
  );
}

function File({ snapshot, file }: { snapshot: SnapshotJson; file: FileJson }): VNode {
  return (
    <div class="view">
      <Facts
        rows={[
          ["Type", file.type === "file" ? `File, ${formatBytes(file.sizeBytes)}` : file.type],
          ["Points to", file.target && <Code text={file.target} />],
          ["Mode and owner", <Code text={`${file.mode.toString(8).padStart(4, "0")} ${file.uid}:${file.gid}`} />],
          ["Modified", localTime(file.modifiedAt)],
        ]}
      />
      {file.type === "file" && <Content snapshot={snapshot} path={file.path} />}
    </div>
  );
}

function Content({ snapshot, path }: { snapshot: SnapshotJson; path: string }): VNode {
  const href = hrefOf(snapshot, "file", path);
  const preview = useLoad(href, async (signal) => {
    let start = "";
    for await (const text of textOf(href, { signal })) if ((start += text).length > PREVIEW_CHARACTERS) break;
    return start;
  });
  const action = useAction();
  const download = async (): Promise<void> => {
    const { url } = await request<{ url: string }>(hrefOf(snapshot, "downloads"), { method: "POST", body: { path } });
    Object.assign(document.createElement("a"), { href: url, download: "" }).click();
  };
  return (
    <>
      <div class="heading">
        <h2>Content</h2>
        <button onClick={() => action.run(download)}>Download</button>
      </div>
      <Problem error={action.error} />
      <Await loaded={preview}>
        {(text) =>
          text === "" || text.includes("\0") ? (
            <p class="muted">{text ? "This is not a text file." : "This file is empty."}</p>
          ) : (
            <>
              {text.length > PREVIEW_CHARACTERS && (
                <p class="muted">Only the start is shown. Download it for the rest.</p>
              )}
              <TextBlock label="Content" text={text.slice(0, PREVIEW_CHARACTERS)} />
            </>
          )
        }
      </Await>
    </>
  );
}
