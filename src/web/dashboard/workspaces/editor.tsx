import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import type { RepoJson, WorkspaceJson } from "../../contract.js";
import { ApiError, request } from "../api.js";
import { useAction, useLoad } from "../load.js";
import { Await, Problem } from "../parts.js";
import { navigate, useTitle } from "../router.js";
import { WORKSPACES } from "./state.js";

const PROVIDERS: Record<string, { label: string; example: string }> = {
  github: { label: "GitHub", example: "owner/name" },
  gitlab: { label: "GitLab", example: "group/name" },
  git: { label: "Git URL", example: "A URL or an absolute path" },
};
const BLANK_REPO: RepoJson = { provider: "github", repo: "", ref: null };

export function NewPage(): VNode {
  useTitle("New Workspace");
  return (
    <main class="page">
      <h1>New Workspace</h1>
      <Editor />
    </main>
  );
}

export function EditPage({ id }: { id: string }): VNode {
  const loaded = useLoad(id, (signal) => request<WorkspaceJson>(`/workspaces/${id}`, { signal }));
  const title = `Edit ${loaded.data?.name ?? "Workspace"}`;
  useTitle(title);
  return (
    <main class="page">
      <h1>{title}</h1>
      <Await loaded={loaded}>{(saved) => <Editor key={saved.revision} saved={saved} reload={loaded.reload} />}</Await>
    </main>
  );
}

function Editor({ saved, reload }: { saved?: WorkspaceJson; reload?: () => void }): VNode {
  const [name, setName] = useState(saved?.name ?? "");
  const [repos, setRepos] = useState<readonly RepoJson[]>(saved?.repos ?? [BLANK_REPO]);
  const [setupScript, setSetupScript] = useState(saved?.setupScript ?? "");
  const addButton = useRef<HTMLButtonElement>(null);
  const action = useAction();
  const suffix = saved ? `/${saved.id}` : "";

  const save = async (): Promise<void> => {
    const body = { name, repos, setupScript, revision: saved?.revision };
    const { id } = await request<WorkspaceJson>(`/workspaces${suffix}`, { method: saved ? "PUT" : "POST", body });
    navigate(`${WORKSPACES}/${id}`, "replaceState");
  };
  const remove = (index: number): void => {
    setRepos(repos.toSpliced(index, 1));
    addButton.current?.focus();
  };

  return (
    <form
      class="stack"
      spellcheck={false}
      autoComplete="off"
      autocapitalize="off"
      onSubmit={(event) => {
        event.preventDefault();
        action.run(save);
      }}
    >
      <label class="short">
        Name
        <input required value={name} onInput={(event) => setName(event.currentTarget.value)} />
      </label>
      <fieldset>
        <legend>Repositories</legend>
        <p class="muted">They are cloned on this machine with your own git, so no credential reaches the sandbox.</p>
        {repos.map((repo, index) => (
          <div key={index} class="repo" role="group" aria-label={`Repository ${index + 1}`}>
            <RepoFields value={repo} onChange={(change) => setRepos(repos.with(index, { ...repo, ...change }))} />
            <button type="button" disabled={repos.length === 1} onClick={() => remove(index)}>
              Remove
            </button>
          </div>
        ))}
        <button ref={addButton} type="button" onClick={() => setRepos([...repos, BLANK_REPO])}>
          Add a repository
        </button>
      </fieldset>
      <label>
        Setup script
        <span class="muted">
          Optional. It runs under bash in <code>/workspace</code>, with the checkouts in <code>repos/</code>.
        </span>
        <textarea rows={10} value={setupScript} onInput={(event) => setSetupScript(event.currentTarget.value)} />
      </label>
      <Problem error={action.error}>
        {action.error instanceof ApiError && action.error.code === "stale_revision" && (
          <button type="button" onClick={reload}>
            Discard my edits and load it
          </button>
        )}
      </Problem>
      <div class="actions">
        <button class="primary" aria-disabled={action.busy}>
          {saved ? "Save" : "Create"}
        </button>
        <a class="button" href={WORKSPACES + suffix}>
          Cancel
        </a>
      </div>
    </form>
  );
}

function RepoFields({ value, onChange }: { value: RepoJson; onChange: (change: Partial<RepoJson>) => void }): VNode {
  return (
    <>
      <select
        aria-label="Provider"
        value={value.provider}
        onChange={(event) => onChange({ provider: event.currentTarget.value })}
      >
        {Object.entries(PROVIDERS).map(([provider, { label }]) => (
          <option key={provider} value={provider}>
            {label}
          </option>
        ))}
      </select>
      <input
        aria-label="Location"
        required
        placeholder={PROVIDERS[value.provider]?.example}
        value={value.repo}
        onInput={(event) => onChange({ repo: event.currentTarget.value })}
      />
      <input
        aria-label="Branch, tag or commit"
        placeholder="Default branch"
        value={value.ref ?? ""}
        onInput={(event) => onChange({ ref: event.currentTarget.value })}
      />
    </>
  );
}
