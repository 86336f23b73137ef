import type { Backend } from "../backend/backend.js";
import { explained, MsbsnapError } from "../errors.js";
import { getWorkspace } from "../workspace/workspaces.js";
import { type Attempt, logOf, problemOf, readAttempts, recipeOf } from "./attempts.js";
import { summaryOf } from "./cache/labels.js";
import { attemptsFolder } from "./paths.js";
import { isPlainImage, requestFor } from "./request.js";
import { endOfLog, statusOf } from "./status.js";
import type { BuildRecord, BuildState, BuildStateOptions, ProfileSource } from "./types.js";

const MAX_READS = 3;

/** The profile and the Workspace are read once, and everything else is about those. */
export async function buildState(
  backend: Backend,
  source: ProfileSource,
  options: BuildStateOptions,
): Promise<BuildState> {
  const home = await backend.home("ensure");
  const workspace = options.workspace === undefined ? null : await getWorkspace(home, options.workspace);
  let state: BuildState = { workspace, status: null, error: null, snapshot: null, build: null };
  const noteError = (error: unknown): null => {
    if (!(explained(error) instanceof MsbsnapError)) throw error;
    state = { ...state, error: problemOf(error) };
    return null;
  };

  const request = await requestFor(backend, source, workspace, options.remote).catch(noteError);
  const today = await (async () => (request && !isPlainImage(request) ? recipeOf(request) : null))().catch(noteError);
  const folder = today?.folder ?? (workspace && attemptsFolder(home, workspace.id));
  const isCurrent = ({ recipe, image }: Attempt): boolean => recipe === today?.recipe && image === today.image;
  const lastBuild = async (): Promise<BuildRecord | null> => {
    const attempts = folder ? await readAttempts(folder) : [];
    const running = attempts.filter((attempt) => attempt.state === "running");
    const shown = running.find(isCurrent) ?? running[0] ?? attempts.find(isCurrent) ?? attempts[0];
    if (!folder || !shown) return null;
    const { recipe: _recipe, image: _image, ...told } = shown;
    return { ...told, current: isCurrent(shown), log: options.log ? await endOfLog(logOf(folder, shown)) : null };
  };

  // A build that starts or ends meanwhile would put one build's outcome beside another's snapshot.
  let build = await lastBuild();
  for (let reads = 1; ; reads++) {
    const found = request && (await statusOf(request).catch(noteError));
    const before = build;
    build = await lastBuild();
    if (reads < MAX_READS && (before?.id !== build?.id || before?.state !== build?.state)) continue;
    if (!found) return { ...state, build };
    const { status, snapshot } = found;
    const summary = snapshot && summaryOf(status.profileHash as string, snapshot);
    return { workspace, status, error: null, snapshot: summary, build };
  }
}
