import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { printable } from "../../../cli/text.js";
import type { InstructionsJson, WorkspaceJson } from "../../contract.js";
import { type Call, request } from "../api.js";
import { useAction, useLoad, useReloadOnReturn } from "../load.js";
import { Age, Await, Code, Facts, Problem, TextBlock } from "../parts.js";
import { navigate, useTitle } from "../router.js";
import { Log } from "./log.js";
import { isBuilding, StateBadge, statusOf, versionOf, WORKSPACES } from "./state.js";

interface Props {
  workspace: WorkspaceJson;
}

export function WorkspacePage({ id }: { id: string }): VNode {
  const loaded = useLoad(id, (signal) => request<WorkspaceJson>(`/workspaces/${id}`, { signal }));
  useReloadOnReturn(loaded);
  useTitle(loaded.data?.name ?? "Workspace");
  return (
    <main class="page">
      <a href={WORKSPACES}>← All Workspaces</a>
      <Await loaded={loaded}>{(workspace) => <Overview workspace={workspace} reload={loaded.reload} />}</Await>
    </main>
  );
}

function Overview({ workspace, reload }: Props & { reload: () => void }): VNode {
  const { id, name, snapshot, build, repos, setupScript } = workspace;
  const status = useLoad(versionOf(workspace), (signal) => statusOf(workspace, signal));
  useReloadOnReturn(status);
  const action = useAction();
  const building = isBuilding(workspace);
  const force = snapshot !== null && status.data?.fresh !== false;
  const call: Call = building ? { method: "DELETE" } : { method: "POST", body: { force } };
  const reasons = snapshot && !building && status.data?.fresh === false ? status.data.changes : [];

  return (
    <>
      <div class="heading">
        <h1>{name}</h1>
        <span role="status" class="grow">
          <StateBadge workspace={workspace} status={status.data} />
        </span>
        <div class="actions">
          <button
            class={building ? undefined : "primary"}
            aria-disabled={action.busy}
            onClick={() => action.run(() => request(`/workspaces/${id}/build`, call).finally(reload))}
          >
            {building ? "Cancel build" : snapshot ? "Rebuild" : "Build"}
          </button>
          <a class="button" href={`${WORKSPACES}/${id}/edit`}>
            Edit
          </a>
          <Delete workspace={workspace} />
        </div>
      </div>
      <Problem error={action.error ?? build?.error ?? status.error} />
      {build?.state === "cancelled" && <p class="notice plain">The last build was cancelled.</p>}
      {reasons.length > 0 && <p class="notice warn">Its next use builds again: {printable(reasons.join("; "))}</p>}
      {snapshot && (
        <Facts
          rows={[
            ["Snapshot", <a href={`/snapshots/${snapshot.id}`}>{printable(snapshot.name)}</a>],
            ["Built", <Age time={snapshot.generatedAt} />],
            ["Build time", `${(snapshot.buildDurationMs / 1000).toFixed(1)} s`],
            ["Profile hash", <Code text={snapshot.profileHash} />],
          ]}
        />
      )}
      <Log key={build?.startedAt ?? snapshot?.id} workspace={workspace} onEnd={reload} />
      <section>
        <h2>Repositories</h2>
        <Facts
          rows={repos.map(({ checkoutPath, provider, repo, ref }) => [
            checkoutPath,
            <Code text={`${provider === "git" ? "" : `${provider}:`}${repo}${ref ? `#${ref}` : ""}`} />,
          ])}
        />
      </section>
      <section>
        <h2>Setup script</h2>
        {setupScript ? <TextBlock label="Setup script" text={setupScript} /> : <p class="muted">None.</p>}
      </section>
      {snapshot && <Instructions key={snapshot.id} workspace={workspace} />}
    </>
  );
}

function Instructions({ workspace: { id } }: Props): VNode {
  const loaded = useLoad(id, (signal) =>
    request<{ instructions: InstructionsJson[] }>(`/workspaces/${id}/instructions`, { signal }),
  );
  return (
    <Await loaded={loaded}>
      {({ instructions }) =>
        instructions.map(({ directory, text }) => (
          <section key={directory}>
            <h2>
              AGENTS.md in <Code text={directory} />
            </h2>
            <TextBlock label={`AGENTS.md in ${directory}`} text={text} />
          </section>
        ))
      }
    </Await>
  );
}

function Delete({ workspace }: Props): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const action = useAction();
  const remove = async (): Promise<void> => {
    await request(`/workspaces/${workspace.id}?revision=${workspace.revision}`, { method: "DELETE" });
    navigate(WORKSPACES, "replaceState");
  };
  return (
    <>
      <button onClick={() => dialog.current?.showModal()}>Delete</button>
      <dialog ref={dialog} aria-labelledby="delete-title">
        <div class="stack">
          <h2 id="delete-title">Delete {workspace.name}?</h2>
          <p>
            The recipe is removed for good{isBuilding(workspace) && ", and its build is cancelled"}. Its snapshots stay.
          </p>
          <Problem error={action.error} />
          <div class="actions">
            <button onClick={() => dialog.current?.close()}>Keep it</button>
            <button class="danger" aria-disabled={action.busy} onClick={() => action.run(remove)}>
              Delete Workspace
            </button>
          </div>
        </div>
      </dialog>
    </>
  );
}
