import type {
  BuildState,
  BuildStateOptions,
  EnsureOptions,
  EnsureResult,
  ProfileSource,
  ProfileStatus,
  StatusOptions,
} from "../profile/types.js";
import { checkOptions, type OptionKinds } from "./options.js";
import { withBackend } from "./target.js";

export { BootFailedError, BuildFailedError, StateError } from "../profile/errors.js";

const DEFAULT_PROFILE = "msbsnap.json";
const STATUS_OPTIONS: OptionKinds<StatusOptions> = { workspace: "text", remote: "text" };
const ENSURE_OPTIONS: OptionKinds<EnsureOptions> = {
  ...STATUS_OPTIONS,
  force: "flag",
  allowStale: "flag",
  onPhase: "function",
  onLog: "function",
};

/** Gives the snapshot of a profile, or of a Workspace on top of it, building it if there is no fresh one. */
export function ensure(profile: ProfileSource = DEFAULT_PROFILE, options: EnsureOptions = {}): Promise<EnsureResult> {
  return withBackend(async (backend) => {
    checkOptions(options, ENSURE_OPTIONS);
    return (await import("../profile/ensure.js")).ensure(backend, profile, options);
  });
}

/** Whether `ensure` would build, and why. It builds, pulls and records nothing. */
export function profileStatus(
  profile: ProfileSource = DEFAULT_PROFILE,
  options: StatusOptions = {},
): Promise<ProfileStatus> {
  return withBackend(async (backend) => {
    checkOptions(options, STATUS_OPTIONS);
    return (await import("../profile/status.js")).status(backend, profile, options);
  });
}

/** One consistent view of a profile or a Workspace as it is now: its status, its snapshot, and its running or last build. */
export function buildState(
  profile: ProfileSource = DEFAULT_PROFILE,
  options: BuildStateOptions = {},
): Promise<BuildState> {
  return withBackend(async (backend) => {
    checkOptions(options, { ...STATUS_OPTIONS, log: "flag" });
    return (await import("../profile/state.js")).buildState(backend, profile, options);
  });
}

/** The last mebibyte of the log of this home's latest build of these inputs, finished or not. Null if there is none. */
export function readBuildLog(
  profile: ProfileSource = DEFAULT_PROFILE,
  options: Pick<StatusOptions, "workspace"> = {},
): Promise<string | null> {
  return withBackend(async (backend) => {
    checkOptions(options, { workspace: "text" });
    return (await import("../profile/status.js")).lastLog(backend, profile, options);
  });
}
