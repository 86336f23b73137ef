import type { VNode } from "preact";
import type { BuildJson, WorkspaceJson } from "../../contract.js";
import { request } from "../api.js";
import { useAction } from "../load.js";
import { Age, Problem } from "../parts.js";
import { Log } from "./log.js";

const OUTCOMES = {
  running: "Started",
  succeeded: "Succeeded",
  failed: "Failed",
  cancelled: "Cancelled",
  interrupted: "Cut short when its program ended. Started",
};

interface Props {
  workspace: WorkspaceJson;
  build: BuildJson;
  reload: () => Promise<void>;
}

/** One build's outcome, error and log. Those of an earlier recipe are named as such, and folded away. */
export function LastBuild({ workspace, build, reload }: Props): VNode {
  const { state, current, cancellable, error, log } = build;
  const cancelling = useAction();
  const cancel = (): Promise<unknown> =>
    request(`/workspaces/${workspace.id}/build`, { method: "DELETE" }).finally(reload);
  const running = state === "running";
  const outcome = (
    <>
      {OUTCOMES[state]} <Age time={build.finishedAt ?? build.startedAt} />
      {running && !cancellable && " by another program"}
    </>
  );

  if (!current && !running) {
    return (
      <details class="notice plain">
        <summary>The last build used an earlier recipe or profile. {outcome}.</summary>
        {log && <Log text={log} />}
      </details>
    );
  }
  return (
    <section aria-label="Build">
      <div class="heading place">
        <h2>{running ? "Build" : "Last build"}</h2>
        <span class="muted grow">{outcome}</span>
        {running && cancellable && (
          <button class="small" aria-disabled={cancelling.busy} onClick={() => cancelling.run(cancel)}>
            Cancel build
          </button>
        )}
      </div>
      {!current && <p class="notice warn">This build uses the recipe and the profile as they were when it started.</p>}
      <Problem error={cancelling.error ?? (error?.message === workspace.error?.message ? null : error)} />
      {(log || running) && <Log text={log || "Starting…"} />}
    </section>
  );
}
