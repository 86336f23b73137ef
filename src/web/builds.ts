import type { WorkspaceRecord } from "../sdk/index.js";
import { Build } from "./build.js";
import { RequestError } from "./errors.js";

/** The latest build that this server started for each Workspace. */
export class Builds {
  readonly #byWorkspace = new Map<string, Build>();
  readonly #shutdown = new AbortController();

  constructor(readonly profile: string | undefined) {}

  start(workspace: WorkspaceRecord, force: boolean): Build {
    if (this.latest(workspace)?.running)
      throw new RequestError(409, "build_running", `"${workspace.name}" is being built`, "Wait, or cancel that build.");
    const build = new Build(this.profile, { workspace: workspace.id, force, signal: this.#shutdown.signal });
    this.#byWorkspace.set(workspace.id, build);
    return build;
  }

  /** None if another program has built the Workspace since. */
  latest({ id, snapshot }: WorkspaceRecord): Build | undefined {
    const build = this.#byWorkspace.get(id);
    const finishedAt = build?.status.finishedAt;
    return finishedAt && snapshot && Date.parse(snapshot.builtAt) > Date.parse(finishedAt) ? undefined : build;
  }

  async forget({ id }: WorkspaceRecord): Promise<void> {
    await this.#byWorkspace.get(id)?.cancel();
    this.#byWorkspace.delete(id);
  }

  /** Resolves once every builder is gone. A request that is still under way can start no other. */
  async stop(): Promise<void> {
    this.#shutdown.abort();
    await Promise.all([...this.#byWorkspace.values()].map((build) => build.cancel()));
  }
}
