import type { VNode } from "preact";
import type { SnapshotJson } from "../../contract.js";
import { request } from "../api.js";
import { useAction } from "../load.js";
import { Problem } from "../parts.js";
import { routeOf } from "./names.js";

/** A folder comes as a tar archive. */
export function Download({
  snapshot,
  path,
  folder,
}: {
  snapshot: SnapshotJson;
  path: string;
  folder?: boolean;
}): VNode {
  const action = useAction();
  const download = async (): Promise<void> => {
    const body = { path, folder };
    const { url } = await request<{ url: string }>(routeOf(snapshot, "downloads"), { method: "POST", body });
    Object.assign(document.createElement("a"), { href: url, download: "" }).click();
  };
  return (
    <>
      <button
        class="small"
        title={folder ? "A tar archive, with the image's files too if the image is cached" : undefined}
        aria-disabled={action.busy}
        onClick={() => action.run(download)}
      >
        {folder ? "Download folder" : "Download"}
      </button>
      <Problem error={action.error} />
    </>
  );
}
