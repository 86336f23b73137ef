import type { Backend } from "../backend/backend.js";
import type { Home } from "../msb/home.js";
import { chooseRegistry } from "./cache/choose-registry.js";
import { loadProfile } from "./spec/load.js";
import { isEmpty, type Plan } from "./spec/plan.js";
import type { Resolver } from "./cache/resolve.js";
import { readSettings, type Settings } from "./spec/settings.js";
import { type BaseImage, profileStage, type Stage, workspaceStage } from "./spec/stage.js";
import type { ProfileSource, StatusOptions } from "./types.js";
import type { WorkspaceRecord } from "../workspace/types.js";

/** Everything that one call was asked for, read and checked. */
export interface Request {
  readonly backend: Backend;
  readonly home: Home;
  readonly plan: Plan;
  readonly workspace: WorkspaceRecord | null;
  readonly settings: Settings;
  readonly remote: string | undefined;
}

export async function readRequest(backend: Backend, source: ProfileSource, options: StatusOptions): Promise<Request> {
  const request = await requestFor(backend, source, null, options.remote);
  if (options.workspace === undefined) return request;
  const { getWorkspace } = await import("../workspace/workspaces.js");
  return { ...request, workspace: await getWorkspace(request.home, options.workspace) };
}

export async function requestFor(
  backend: Backend,
  source: ProfileSource,
  workspace: WorkspaceRecord | null,
  remote: string | undefined,
): Promise<Request> {
  const home = await backend.home("ensure");
  const settings = readSettings();
  return { backend, home, plan: await loadProfile(source), workspace, settings, remote };
}

export function isPlainImage({ plan, workspace }: Request): boolean {
  return isEmpty(plan) && !workspace;
}

/** In the order of building: each stands on the one before. */
export function stagesOf({ plan, workspace, settings }: Request, image: BaseImage): Stage[] {
  const profile = profileStage(plan, image, settings.epoch);
  return [...(isEmpty(plan) ? [] : [profile]), ...(workspace ? [workspaceStage(profile, workspace)] : [])];
}

export async function withResolver<Result>(
  { backend, home, settings, remote }: Request,
  work: (resolver: Resolver) => Promise<Result>,
): Promise<Result> {
  const registry = await chooseRegistry({ backend, home }, remote);
  try {
    return await work({ backend, home, registry, maxAgeMs: settings.maxAgeMs });
  } finally {
    await registry.close();
  }
}
