import type { VNode } from "preact";
import type { WorkspaceJson } from "../../contract.js";
import { type Loaded, usePolling } from "../load.js";
import { Badge } from "../parts.js";

export const WORKSPACES = "/system/workspaces";
const BUILDING_POLL_MS = 700;
const IDLE_POLL_MS = 4000;

export function isBuilding({ build }: WorkspaceJson): boolean {
  return build?.state === "running";
}

export function isDamaged({ error }: WorkspaceJson): boolean {
  return error?.code === "snapshot_integrity";
}

/** Asking again and again holds no connection, of which a browser has only six for all its tabs. */
export function useWorkspacePolling(loaded: Loaded<unknown>, workspaces: readonly WorkspaceJson[]): void {
  usePolling(loaded, workspaces.some(isBuilding) ? BUILDING_POLL_MS : IDLE_POLL_MS);
}

export function StateBadge({ workspace }: { workspace: WorkspaceJson }): VNode {
  const { build, status, snapshot } = workspace;
  if (isBuilding(workspace)) return <Badge tone="busy">Building</Badge>;
  if (build?.current && build.state === "failed") return <Badge tone="bad">Build failed</Badge>;
  if (isDamaged(workspace)) return <Badge tone="bad">Snapshot damaged</Badge>;
  if (!snapshot) return <Badge tone="plain">Not built</Badge>;
  if (!status) return <Badge tone="warn">Unknown</Badge>;
  return status.fresh ? <Badge tone="good">Fresh</Badge> : <Badge tone="warn">Stale</Badge>;
}
