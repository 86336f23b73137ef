import type { VNode } from "preact";
import { printable } from "../../../cli/text.js";
import type { WorkspaceJson } from "../../contract.js";
import { request } from "../api.js";
import { useLoad, useReloadOnReturn } from "../load.js";
import { Age, Await, Empty, Problem } from "../parts.js";
import { useTitle } from "../router.js";
import { isBuilding, StateBadge, statusOf, usePolling, versionOf, WORKSPACES } from "./state.js";

export function WorkspacesPage(): VNode {
  const loaded = useLoad("", (signal) => request<{ workspaces: WorkspaceJson[] }>("/workspaces", { signal }));
  useReloadOnReturn(loaded);
  usePolling(loaded, loaded.data?.workspaces.some(isBuilding) ?? false);
  useTitle("Workspaces");
  return (
    <main class="page">
      <div class="heading">
        <h1>Workspaces</h1>
        <a class="button primary" href={`${WORKSPACES}/new`}>
          New Workspace
        </a>
      </div>
      <Await loaded={loaded}>
        {({ workspaces }) =>
          workspaces.length > 0 ? (
            <Table workspaces={workspaces} />
          ) : (
            <Empty title="No Workspaces yet">
              <p>A Workspace is a recipe of repositories and a setup script. It is built once, and boots ready.</p>
            </Empty>
          )
        }
      </Await>
    </main>
  );
}

function Table({ workspaces }: { workspaces: WorkspaceJson[] }): VNode {
  const statuses = useLoad(workspaces.map(versionOf).join(), (signal) =>
    Promise.all(workspaces.map((workspace) => statusOf(workspace, signal))),
  );
  useReloadOnReturn(statuses);
  return (
    <>
      <Problem error={statuses.error && { message: `Freshness is unknown. ${statuses.error.message}` }} />
      <table>
        <thead>
          <tr>
            <th>Name</th>
            <th class="optional">Repositories</th>
            <th>State</th>
            <th>Built</th>
          </tr>
        </thead>
        <tbody>
          {workspaces.map((workspace, index) => (
            <tr key={workspace.id}>
              <td>
                <a href={`${WORKSPACES}/${workspace.id}`}>{workspace.name}</a>
              </td>
              <td class="optional muted">{printable(workspace.repos.map(({ repo }) => repo).join(", "))}</td>
              <td>
                <StateBadge workspace={workspace} status={statuses.data?.[index]} />
              </td>
              <td class="muted">{workspace.snapshot ? <Age time={workspace.snapshot.generatedAt} /> : "–"}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}
