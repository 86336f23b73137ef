import type { VNode } from "preact";
import { printable } from "../../../text.js";
import type { WorkspaceJson } from "../../contract.js";
import { useAction, useLive } from "../load.js";
import { Age, Await, Empty, Problem } from "../parts.js";
import { useTitle } from "../router.js";
import { BuildButton } from "./build-button.js";
import { isDamaged, StateBadge, useWorkspacePolling, WORKSPACES } from "./state.js";

const NAMED_REPOS = 2;

export function WorkspacesPage(): VNode {
  const loaded = useLive<{ workspaces: WorkspaceJson[] }>("/workspaces");
  useWorkspacePolling(loaded, loaded.data?.workspaces ?? []);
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
            <Table workspaces={workspaces} reload={loaded.reload} />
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

function Table({ workspaces, reload }: { workspaces: WorkspaceJson[]; reload: () => Promise<void> }): VNode {
  const action = useAction();
  // A wrong profile is the same problem for every row.
  const problems = new Set(workspaces.flatMap((each) => (each.error && !isDamaged(each) ? each.error.message : [])));
  return (
    <>
      {[...problems].map((message) => (
        <Problem key={message} error={{ message }} />
      ))}
      <table class="workspaces">
        <thead>
          <tr>
            <th>Name</th>
            <th class="optional">Repositories</th>
            <th>State</th>
            <th class="optional">Built</th>
            <td />
          </tr>
        </thead>
        <tbody>
          {workspaces.map((workspace) => (
            <tr key={workspace.id}>
              <td>
                <a href={`${WORKSPACES}/${workspace.id}`}>{workspace.name}</a>
              </td>
              <td class="optional muted">{reposText(workspace)}</td>
              <td>
                <StateBadge workspace={workspace} />
              </td>
              <td class="optional muted">{workspace.snapshot ? <Age time={workspace.snapshot.generatedAt} /> : "–"}</td>
              <td>
                <BuildButton {...{ workspace, action, reload }} look="small" />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      <Problem error={action.error} />
    </>
  );
}

function reposText({ repos }: WorkspaceJson): string {
  const named = repos.slice(0, NAMED_REPOS).map(({ checkoutPath }) => checkoutPath.replace("repos/", ""));
  return printable(named.join(", ")) + (repos.length > NAMED_REPOS ? ` and ${repos.length - NAMED_REPOS} more` : "");
}
