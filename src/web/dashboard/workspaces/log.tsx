import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { WorkspaceJson } from "../../contract.js";
import { textOf } from "../api.js";
import { useLoad } from "../load.js";
import { Problem } from "../parts.js";
import { isBuilding } from "./state.js";

const SHOWN_CHARACTERS = 200_000;
const REDRAW_MS = 100;
/** The colours and cursor movements that installers print. */
const TERMINAL_CODES = /\p{Cc}(?<![\t\n])\[[\d;?]*[A-Za-z]/gu;

/** Replays the latest build's log, and follows it to its end. */
export function Log({ workspace, onEnd }: { workspace: WorkspaceJson; onEnd: () => void }): VNode | null {
  const [log, setLog] = useState("");
  const { error, reload } = useLoad("", async (signal) => {
    let text = "";
    let redraw: number | undefined;
    const draw = (): void => {
      redraw = undefined;
      setLog(text.replace(TERMINAL_CODES, ""));
    };
    for await (const more of textOf(`/workspaces/${workspace.id}/log`, { signal })) {
      text += more;
      if (text.length > SHOWN_CHARACTERS) text = text.slice(-SHOWN_CHARACTERS).replace(/^.*/, "[…]");
      redraw ??= setTimeout(draw, REDRAW_MS);
    }
    if (isBuilding(workspace)) onEnd();
  });

  const box = useRef<HTMLPreElement>(null);
  const atEnd = useRef(true);
  useLayoutEffect(() => void (atEnd.current && box.current?.scrollTo(0, box.current.scrollHeight)), [log]);

  if (!log && !isBuilding(workspace)) return null;
  return (
    <section>
      <h2>Build log</h2>
      <Problem error={error}>
        <button onClick={reload}>Try again</button>
      </Problem>
      <pre
        ref={box}
        class="log"
        role="log"
        aria-label="Build log"
        tabIndex={0}
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
          atEnd.current = scrollHeight - scrollTop - clientHeight < 24;
        }}
      >
        {log || "Starting…"}
      </pre>
    </section>
  );
}
