import { useState } from "preact/hooks";
import type { RepoJson, WorkspaceJson } from "../../contract.js";
import { TabMemory } from "../tab-memory.js";

export const BLANK_REPO: RepoJson = { provider: "github", repo: "", ref: null };

export interface Recipe {
  readonly name: string;
  readonly repos: readonly RepoJson[];
  readonly setupScript: string;
  /** The one that the editing began from. */
  readonly revision?: number;
}

interface Draft {
  readonly recipe: Recipe;
  /** It was typed on an earlier visit to the page. */
  readonly restored: boolean;
  readonly change: (change: Partial<Recipe>) => void;
  /** Forgets what was typed, and starts again from `saved`. */
  readonly reset: (saved: WorkspaceJson | undefined) => void;
}

const drafts = new TabMemory<Recipe>("draft");

export function recipeOf(saved: WorkspaceJson | undefined): Recipe {
  if (!saved) return { name: "", repos: [BLANK_REPO], setupScript: "" };
  const repos = saved.repos.map(({ provider, repo, ref }) => ({ provider, repo, ref }));
  return { name: saved.name, repos, setupScript: saved.setupScript ?? "", revision: saved.revision };
}

/** What is typed outlasts a reload or a visit to another page, until it is saved or discarded. */
export function useDraft(saved: WorkspaceJson | undefined): Draft {
  const key = saved?.id ?? "new";
  const [state, setState] = useState(() => {
    const kept = drafts.get(key);
    return { recipe: kept ?? recipeOf(saved), restored: kept !== undefined };
  });
  return {
    ...state,
    change(change) {
      const recipe = { ...state.recipe, ...change };
      drafts.set(key, recipe);
      setState({ ...state, recipe });
    },
    reset(from) {
      drafts.delete(key);
      setState({ recipe: recipeOf(from), restored: false });
    },
  };
}
