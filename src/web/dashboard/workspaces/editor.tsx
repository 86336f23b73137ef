import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { printable } from "../../../text.js";
import type { ErrorJson, RepoJson, WorkspaceJson } from "../../contract.js";
import { ApiError, hasCode, request } from "../api.js";
import { useAction, useLoad } from "../load.js";
import { Await, Problem } from "../parts.js";
import { navigate, useTitle } from "../router.js";
import { Conflict } from "./conflict.js";
import { BLANK_REPO, recipeOf, useDraft } from "./draft.js";
import { WORKSPACES } from "./state.js";

const PROVIDERS: Record<string, { label: string; example: string }> = {
  github: { label: "GitHub", example: "owner/name" },
  gitlab: { label: "GitLab", example: "group/name" },
  git: { label: "Git URL", example: "A URL or an absolute path" },
};
const FAULT_ID = "field-fault";

type Fault = ErrorJson["field"];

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
  const loaded = useLoad(id, (signal) => request<WorkspaceJson>(`/workspaces/${encodeURIComponent(id)}`, { signal }));
  const title = `Edit ${loaded.data?.name ?? "Workspace"}`;
  useTitle(title);
  return (
    <main class="page">
      <h1>{title}</h1>
      <Await loaded={loaded}>{(opened) => <Editor opened={opened} />}</Await>
    </main>
  );
}

function Editor({ opened }: { opened?: WorkspaceJson }): VNode {
  const [saved, setSaved] = useState(opened);
  const draft = useDraft(opened);
  const { name, repos, setupScript, revision } = draft.recipe;
  const [fault, setFault] = useState<Fault>();
  const form = useRef<HTMLFormElement>(null);
  const addButton = useRef<HTMLButtonElement>(null);
  const action = useAction();
  const suffix = saved ? `/${saved.id}` : "";
  useLayoutEffect(() => form.current?.querySelector<HTMLElement>("[aria-invalid=true]")?.focus(), [fault]);

  const change: typeof draft.change = (fields) => {
    setFault(undefined);
    draft.change(fields);
  };
  const save = async (over: number | undefined): Promise<void> => {
    const call = { method: saved ? "PUT" : "POST", body: { ...draft.recipe, revision: over } } as const;
    try {
      const answer = await request<WorkspaceJson>(`/workspaces${suffix}`, call);
      draft.reset(answer);
      navigate(`${WORKSPACES}/${answer.id}`, "replaceState");
    } catch (error) {
      if (hasCode(error, "stale_revision")) setSaved(await request<WorkspaceJson>(`/workspaces${suffix}`));
      else if (hasCode(error, "workspace_name_taken")) setFault({ path: "name", reason: error.message });
      else if (error instanceof ApiError && error.field) setFault(error.field);
      else throw error;
    }
  };
  const remove = (index: number): void => {
    change({ repos: repos.toSpliced(index, 1) });
    addButton.current?.focus();
  };

  return (
    <form
      ref={form}
      class="stack"
      spellcheck={false}
      autoComplete="off"
      autocapitalize="off"
      onSubmit={(event) => {
        event.preventDefault();
        action.run(() => save(revision));
      }}
    >
      {draft.restored && <p class="notice plain">These are your unsaved edits from before. Cancel discards them.</p>}
      <div class="field">
        <label class="short">
          Name
          <input
            required
            {...marks(fault, "name")}
            value={name}
            onInput={(event) => change({ name: event.currentTarget.value })}
          />
        </label>
        <FaultText fault={fault} shown={fault?.path === "name"} />
      </div>
      <fieldset>
        <legend>Repositories</legend>
        <p class="muted">They are cloned on this machine with your own git, so no credential reaches the sandbox.</p>
        {repos.map((repo, index) => (
          <div key={index} class="field" role="group" aria-label={`Repository ${index + 1}`}>
            <div class="repo">
              <RepoFields
                value={repo}
                path={`repos.${index}`}
                fault={fault}
                onChange={(fields) => change({ repos: repos.with(index, { ...repo, ...fields }) })}
              />
              <button type="button" disabled={repos.length === 1} onClick={() => remove(index)}>
                Remove
              </button>
            </div>
            <FaultText fault={fault} shown={`${fault?.path}.`.startsWith(`repos.${index}.`)} />
          </div>
        ))}
        <FaultText fault={fault} shown={fault?.path === "repos"} />
        <button ref={addButton} type="button" onClick={() => change({ repos: [...repos, BLANK_REPO] })}>
          Add a repository
        </button>
      </fieldset>
      <div class="field">
        <label>
          Setup script
          <span class="muted">
            Optional. It runs under bash in <code>/workspace</code>, with the checkouts in <code>repos/</code>.
          </span>
          <textarea
            rows={10}
            {...marks(fault, "setupScript")}
            value={setupScript}
            onInput={(event) => change({ setupScript: event.currentTarget.value })}
          />
        </label>
        <FaultText fault={fault} shown={fault?.path === "setupScript"} />
      </div>
      <div class="actions">
        <button class="primary" aria-disabled={action.busy}>
          {saved ? "Save" : "Create"}
        </button>
        <a class="button" href={WORKSPACES + suffix} onClick={() => draft.reset(saved)}>
          Cancel
        </a>
      </div>
      <Problem error={action.error} />
      {saved && saved.revision !== revision && (
        <Conflict key={saved.revision} theirs={recipeOf(saved)} mine={draft.recipe}>
          <button type="button" onClick={() => action.run(() => save(saved.revision))}>
            Save mine over it
          </button>
          <button type="button" onClick={() => draft.reset(saved)}>
            Discard mine
          </button>
        </Conflict>
      )}
    </form>
  );
}

function marks(fault: Fault, path: string): { "aria-invalid"?: true; "aria-describedby"?: string } {
  return fault?.path === path ? { "aria-invalid": true, "aria-describedby": FAULT_ID } : {};
}

function FaultText({ fault, shown }: { fault: Fault; shown: boolean }): VNode | null {
  if (!fault || !shown) return null;
  return (
    <p id={FAULT_ID} class="fault" role="alert">
      {printable(fault.reason)}
    </p>
  );
}

interface RepoProps {
  value: RepoJson;
  path: string;
  fault: Fault;
  onChange: (change: Partial<RepoJson>) => void;
}

function RepoFields({ value, path, fault, onChange }: RepoProps): VNode {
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
        {...marks(fault, `${path}.repo`)}
        placeholder={PROVIDERS[value.provider]?.example}
        value={value.repo}
        onInput={(event) => onChange({ repo: event.currentTarget.value })}
      />
      <input
        aria-label="Branch, tag or commit"
        {...marks(fault, `${path}.ref`)}
        placeholder="Default branch"
        value={value.ref ?? ""}
        onInput={(event) => onChange({ ref: event.currentTarget.value })}
      />
    </>
  );
}
