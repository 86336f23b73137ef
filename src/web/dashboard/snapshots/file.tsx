import type { VNode } from "preact";
import { formatBytes } from "../../../text.js";
import type { FileJson, SnapshotJson } from "../../contract.js";
import { textOf } from "../api.js";
import { useLoad } from "../load.js";
import { Await, Code, Facts, localTime, TextBlock } from "../parts.js";
import { pageOf, routeOf } from "./names.js";

const PREVIEW_CHARACTERS = 100_000;

export function File({ snapshot, file }: { snapshot: SnapshotJson; file: FileJson }): VNode {
  const { path, type, target } = file;
  // Left as it is written, since only the disk can say where `..` leads.
  const targetPath = target?.startsWith("/") ? target : `${path.slice(0, path.lastIndexOf("/"))}/${target}`;
  const link = target && (
    <a href={pageOf(snapshot, "files", { path: targetPath })}>
      <Code text={target} />
    </a>
  );
  return (
    <div class="view">
      <Facts
        rows={[
          ["Type", type === "whiteout" ? "Deleted from the image" : type !== "file" && type],
          ["Size", type === "file" && `${formatBytes(file.sizeBytes)}, taking ${formatBytes(file.allocatedBytes)}`],
          ["Points to", link],
          ["Mode and owner", <Code text={`${file.mode.toString(8).padStart(4, "0")} ${file.uid}:${file.gid}`} />],
          ["Modified", localTime(file.modifiedAt)],
        ]}
      />
      {type === "file" && <Preview route={routeOf(snapshot, "file", { path })} />}
    </div>
  );
}

function Preview({ route }: { route: string }): VNode {
  const preview = useLoad(route, async (signal) => {
    let start = "";
    for await (const text of textOf(route, { signal })) if ((start += text).length > PREVIEW_CHARACTERS) break;
    return start;
  });
  return (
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
  );
}
