import { render, type VNode } from "preact";
import { address, followLinks } from "./router.js";
import { SignIn } from "./sign-in.js";
import { SnapshotsPage } from "./snapshots/page.js";
import { findToken, token } from "./token.js";
import { WorkspacePage } from "./workspaces/detail.js";
import { EditPage, NewPage } from "./workspaces/editor.js";
import { WorkspacesPage } from "./workspaces/list.js";
import { WORKSPACES } from "./workspaces/state.js";

function App(): VNode {
  const url = address.use();
  const current = token.use();
  const inWorkspaces = url.pathname.startsWith(WORKSPACES);
  return (
    <>
      <header class="top">
        <span class="brand">
          <img src="/icon.svg" alt="" width="22" height="22" />
          msbsnap
        </span>
        <nav class="tabs" aria-label="Sections">
          <a href="/" aria-current={inWorkspaces ? undefined : "page"}>
            Snapshots
          </a>
          <a href={WORKSPACES} aria-current={inWorkspaces ? "page" : undefined}>
            Workspaces
          </a>
        </nav>
      </header>
      {!current && <SignIn />}
      <div class="signed-in" hidden={!current}>
        <Page url={url} />
      </div>
    </>
  );
}

function Page({ url }: { url: URL }): VNode {
  if (!url.pathname.startsWith(WORKSPACES)) {
    const [, , reference, tab] = url.pathname.split("/");
    return <SnapshotsPage reference={reference} tab={tab} path={url.searchParams.get("path") || "/"} />;
  }
  const [, id, action] = url.pathname.slice(WORKSPACES.length).split("/");
  if (!id) return <WorkspacesPage />;
  if (id === "new") return <NewPage />;
  return action === "edit" ? <EditPage key={id} id={id} /> : <WorkspacePage key={id} id={id} />;
}

findToken();
followLinks();
render(<App />, document.body);
