import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { printable, repoText } from "../../../text.js";
import type { InstructionsJson, WorkspaceJson } from "../../contract.js";
import { hasCode, request } from "../api.js";
import { Confirm } from "../controls.js";
import { useAction, useLive, useLoad } from "../load.js";
import { Age, Await, Code, Empty, Facts, Problem, TextBlock } from "../parts.js";
import { navigate, useTitle, withQuery } from "../router.js";
import { BuildButton } from "./build-button.js";
import { LastBuild } from "./last-build.js";
import { isBuilding, StateBadge, useWorkspacePolling, WORKSPACES } from "./state.js";

export function WorkspacePage({ id }: { id: string }): VNode {
  const loaded = useLive<WorkspaceJson>(`/workspaces/${encodeURIComponent(id)}?log=true`);
  useWorkspacePolling(loaded, loaded.data ? [loaded.data] : []);
  useTitle(loaded.data?.name ?? "Workspace");
  return (
    <main class="page">
      <a href={WORKSPACES}>← All Workspaces</a>
      {hasCode(loaded.error, "workspace_not_found") ? (
        <Empty title="This Workspace is not here">
          <p>It may have been deleted.</p>
        </Empty>
      ) : (
        <Await loaded={loaded}>{(workspace) => <Overview workspace={workspace} reload={loaded.reload} />}</Await>
      )}
    </main>
  );
}

function Overview({ workspace, reload }: { workspace: WorkspaceJson; reload: () => Promise<void> }): VNode {
  const { id, name, snapshot, status, error, build, repos, setupScript } = workspace;
  const action = useAction();
  const [deleting, setDeleting] = useState<WorkspaceJson>();
  const reasons = snapshot && !isBuilding(workspace) && status?.fresh === false ? status.changes : [];

  return (
    <>
      <div class="heading">
        <div class="title">
          <h1>{name}</h1>
          <span role="status">
            <StateBadge workspace={workspace} />
          </span>
        </div>
        <div class="actions">
          <BuildButton {...{ workspace, action, reload }} look="primary" />
          <a class="button" href={`${WORKSPACES}/${id}/edit`}>
            Edit
          </a>
          <button onClick={() => setDeleting(workspace)}>Delete</button>
        </div>
      </div>
      {deleting && <Delete workspace={deleting} onClose={() => setDeleting(undefined)} />}
      <Problem error={action.error} />
      <Problem error={error} />
      {reasons.length > 0 && <p class="notice warn">Its next use builds again: {printable(reasons.join("; "))}</p>}
      {snapshot && (
        <Facts
          rows={[
            ["Snapshot", <a href={`/snapshots/${snapshot.id}`}>{printable(snapshot.name)}</a>],
            ["Digest", <Code text={snapshot.id} />],
            ["Built", <Age time={snapshot.generatedAt} />],
            ["Build time", `${(snapshot.buildDurationMs / 1000).toFixed(1)} s`],
            ["Profile hash", <Code text={snapshot.profileHash} />],
          ]}
        />
      )}
      {build && <LastBuild key={build.startedAt} {...{ workspace, build, reload }} />}
      <section>
        <h2>Repositories</h2>
        <Facts rows={repos.map((repo) => [repo.checkoutPath, <Code text={repoText(repo)} />])} />
      </section>
      <section>
        <h2>Setup script</h2>
        {setupScript ? <TextBlock label="Setup script" text={setupScript} /> : <p class="muted">None.</p>}
      </section>
      {snapshot && status && (
        <Instructions route={withQuery(`/workspaces/${id}/instructions`, { snapshot: snapshot.id })} />
      )}
    </>
  );
}

function Instructions({ route }: { route: string }): VNode {
  const loaded = useLoad(route, (signal) => request<{ instructions: InstructionsJson[] }>(route, { signal }));
  return (
    <Await loaded={loaded}>
      {({ instructions }) =>
        instructions.map(({ directory, text, truncated }) => (
          <section key={directory}>
            <h2>
              AGENTS.md in <Code text={directory} />
            </h2>
            {truncated && <p class="muted">Only the start is shown. The whole file is in the snapshot.</p>}
            <TextBlock label={`AGENTS.md in ${directory}`} text={text} />
          </section>
        ))
      }
    </Await>
  );
}

/** `workspace` is the revision that the user saw. A later one is not deleted. */
function Delete({ workspace, onClose }: { workspace: WorkspaceJson; onClose: () => void }): VNode {
  const remove = async (): Promise<void> => {
    await request(`/workspaces/${workspace.id}?revision=${workspace.revision}`, { method: "DELETE" }).catch(
      (error: unknown) => {
        throw hasCode(error, "stale_revision")
          ? new Error("It has just been edited. Cancel, and look at it again.")
          : error;
      },
    );
    navigate(WORKSPACES, "replaceState");
  };
  return (
    <Confirm title={`Delete ${workspace.name}?`} verb="Delete Workspace" danger onConfirm={remove} onClose={onClose}>
      <p>
        The recipe is removed for good{workspace.build?.cancellable && ", and its build is cancelled"}. Its snapshots
        stay.
      </p>
    </Confirm>
  );
}
