import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { StatusJson, WorkspaceJson } from "../../contract.js";
import { request } from "../api.js";
import type { Loaded } from "../load.js";
import { Badge } from "../parts.js";

export const WORKSPACES = "/system/workspaces";
const POLL_MS = 2000;

export function isBuilding({ build }: WorkspaceJson): boolean {
  return build?.state === "running";
}

/** Changes whenever freshness may have. */
export function versionOf({ id, revision, snapshot, build }: WorkspaceJson): string {
  return [id, revision, snapshot?.id, build?.finishedAt].join();
}

export function statusOf({ id }: WorkspaceJson, signal: AbortSignal): Promise<StatusJson> {
  return request(`/workspaces/${id}/status`, { signal });
}

/** Loads again a while after each answer, for as long as `active` holds. */
export function usePolling({ data, reload }: Loaded<unknown>, active: boolean): void {
  useEffect(() => {
    const timer = active ? setTimeout(reload, POLL_MS) : undefined;
    return () => clearTimeout(timer);
  }, [data, active]);
}

export function StateBadge({ workspace, status }: { workspace: WorkspaceJson; status?: StatusJson }): VNode | null {
  if (isBuilding(workspace)) return <Badge tone="busy">Building</Badge>;
  if (workspace.build?.state === "failed") return <Badge tone="bad">Build failed</Badge>;
  if (status?.fresh) return <Badge tone="good">Fresh</Badge>;
  if (!workspace.snapshot) return <Badge tone="plain">Not built</Badge>;
  return status ? <Badge tone="warn">Stale</Badge> : null;
}
