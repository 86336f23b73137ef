import type { VNode } from "preact";
import type { WorkspaceJson } from "../../contract.js";
import { hasCode, request } from "../api.js";
import type { Action } from "../load.js";
import { isBuilding, isDamaged } from "./state.js";

interface Props {
  workspace: WorkspaceJson;
  action: Action;
  reload: () => Promise<void>;
  look: "primary" | "small";
}

/** It only ever starts a build. Cancelling has a button of its own, elsewhere. */
export function BuildButton({ workspace, action, reload, look }: Props): VNode {
  const { id, snapshot, status } = workspace;
  const force = isDamaged(workspace) || (snapshot !== null && status?.fresh === true);
  const start = async (): Promise<void> => {
    await request(`/workspaces/${id}/build`, { method: "POST", body: { force } }).catch((error: unknown) => {
      // Another tab was first, and its build is the one to show.
      if (!hasCode(error, "build_running")) throw error;
    });
    await reload();
  };
  return (
    <button
      class={look}
      aria-disabled={action.busy || isBuilding(workspace)}
      onClick={() => isBuilding(workspace) || action.run(start)}
    >
      {snapshot || isDamaged(workspace) ? "Rebuild" : "Build"}
    </button>
  );
}
