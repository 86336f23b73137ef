import { type BuildState, Workspace, WorkspaceNotFoundError, type WorkspaceRecord } from "../sdk/index.js";
import { Build } from "./build.js";
import type { OutcomeJson } from "./contract.js";
import { RequestError } from "./errors.js";

const REMOVAL_CHECK_MS = 1000;

/** The builds that this server is running. What came of a build is stored by the SDK, and read from there. */
export class Builds {
  readonly #running = new Map<string, Build>();
  readonly #ended = new Map<string, OutcomeJson>();
  readonly #shutdown = new AbortController();

  constructor(readonly profile: string | undefined) {}

  start({ id, name }: WorkspaceRecord, force: boolean): Build {
    if (this.running(id))
      throw new RequestError(409, "build_running", `"${name}" is being built`, "Wait, or cancel that build.");
    const build = new Build(this.profile, { workspace: id, force, signal: this.#shutdown.signal });
    this.#running.set(id, build);
    // Another program may remove the Workspace, and then no page is left from which to cancel its build.
    const watch = setInterval(() => {
      Workspace.get(id).catch((error: unknown) => {
        if (error instanceof WorkspaceNotFoundError) void build.cancel();
      });
    }, REMOVAL_CHECK_MS);
    void build.finished.then(() => {
      clearInterval(watch);
      this.#running.delete(id);
      this.#ended.set(id, build.status);
    });
    return build;
  }

  running(workspaceId: string): Build | undefined {
    return this.#running.get(workspaceId);
  }

  /**
   * The SDK stores nothing for a build that could not read the profile, or that found nothing to do. Whoever asked for
   * it still gets an outcome, for as long as that is true.
   */
  unstored(workspaceId: string, { status, error, build }: BuildState): OutcomeJson | undefined {
    const ended = this.#ended.get(workspaceId);
    const holds = error ? ended?.error?.message === error.message : status?.fresh && ended?.state === "succeeded";
    return holds && !build?.current ? ended : undefined;
  }

  /** Resolves once every builder is gone. A request that is still under way can start no other. */
  async stop(): Promise<void> {
    this.#shutdown.abort();
    await Promise.all([...this.#running.values()].map((build) => build.finished));
  }
}
