import { render, type VNode } from "preact";
import type { ServerJson } from "../contract.js";
import { request } from "./api.js";
import { useLoad } from "./load.js";
import { RemotePage } from "./remote/page.js";
import { address, followLinks, ignoreRepeatedClicks } from "./router.js";
import { SignIn, signInFromLink } from "./sign-in.js";
import { SnapshotsPage } from "./snapshots/page.js";
import { shareTokenBetweenTabs, token } from "./token.js";
import { WorkspacePage } from "./workspaces/detail.js";
import { EditPage, NewPage } from "./workspaces/editor.js";
import { WorkspacesPage } from "./workspaces/list.js";
import { WORKSPACES } from "./workspaces/state.js";

const REMOTE = "/remote";

function App(): VNode {
  const { pathname } = address.use();
  const current = token.use();
  const server = useLoad(current ?? "", (signal) => request<ServerJson>("/server", { signal }));
  const sections = {
    "/": "Snapshots",
    [WORKSPACES]: "Workspaces",
    ...(server.data?.hasRemote && { [REMOTE]: "Remote" }),
  };
  const section = [WORKSPACES, REMOTE].find((start) => pathname.startsWith(start)) ?? "/";
  const parts = pathname.slice(section.length).split("/").slice(1).map(decoded);
  return (
    <>
      <header class="top">
        <span class="brand">
          <img src="/icon.svg" alt="" width="22" height="22" />
          <span class="optional">msbsnap</span>
        </span>
        <nav class="tabs" aria-label="Sections">
          {Object.entries(sections).map(([href, label]) => (
            <a key={href} href={href} aria-current={href === section ? "page" : undefined}>
              {label}
            </a>
          ))}
        </nav>
      </header>
      {!current && <SignIn />}
      <div class="signed-in" hidden={!current}>
        <Page section={section} parts={parts} />
      </div>
    </>
  );
}

function Page({ section, parts: [subject, view] }: { section: string; parts: string[] }): VNode {
  if (section === REMOTE) return <RemotePage />;
  if (section !== WORKSPACES) return <SnapshotsPage reference={subject} tab={view} />;
  if (!subject) return <WorkspacesPage />;
  if (subject === "new") return <NewPage />;
  return view === "edit" ? <EditPage key={subject} id={subject} /> : <WorkspacePage key={subject} id={subject} />;
}

function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

followLinks();
ignoreRepeatedClicks();
addEventListener("hashchange", signInFromLink);
await signInFromLink();
shareTokenBetweenTabs();
render(<App />, document.body);
