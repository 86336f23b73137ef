import { structuredPatch } from "diff";
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { TextDiff } from "../text-diff.js";
import type { Recipe } from "./draft.js";
import { repoText } from "../../../text.js";

/** Shows how the saved recipe differs from the one being edited. `children` are the ways out. */
export function Conflict({
  theirs,
  mine,
  children,
}: {
  theirs: Recipe;
  mine: Recipe;
  children: ComponentChildren;
}): VNode {
  const [saved, edited] = [textOf(theirs), textOf(mine)];
  const { hunks } = useMemo(() => structuredPatch("", "", saved, edited), [saved, edited]);
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => void box.current?.scrollIntoView({ block: "nearest" }), []);
  return (
    <div ref={box} class="notice warn conflict" role="alert">
      <p>
        This Workspace was saved elsewhere while you were editing.{" "}
        {hunks.length > 0 ? "The saved lines are marked −, and yours +." : "It is now the same as yours."}
      </p>
      {hunks.length > 0 && <TextDiff label="The saved recipe and yours" hunks={hunks} />}
      <div class="actions">{children}</div>
    </div>
  );
}

function textOf({ name, repos, setupScript }: Recipe): string {
  return [
    `Name: ${name}`,
    ...repos.map((repo) => `Repository: ${repoText(repo)}`),
    "Setup script:",
    setupScript,
    "",
  ].join("\n");
}
