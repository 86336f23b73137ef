import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { printable } from "../../../cli/text.js";
import type { CheckJson, SnapshotJson } from "../../contract.js";
import { requestWithProgress } from "../api.js";
import { useLoad } from "../load.js";
import { Facts, Problem, Working } from "../parts.js";
import { hrefOf } from "./names.js";

/** The button, beside `children`, and the progress or the outcome under them. */
export function Verify({ snapshot, children }: { snapshot: SnapshotJson; children: ComponentChildren }): VNode {
  const [run, setRun] = useState(0);
  const { data, error, progress } = useLoad(String(run), async (signal, onProgress) =>
    run
      ? requestWithProgress<CheckJson>(hrefOf(snapshot, "verify"), { method: "POST", signal }, onProgress)
      : undefined,
  );
  const running = run > 0 && !data && !error;
  return (
    <>
      <div class="heading">
        {children}
        {!snapshot.damage && (
          <button onClick={() => setRun(running ? 0 : Date.now())}>{running ? "Cancel" : "Verify"}</button>
        )}
      </div>
      {running && <Working label="Verifying" progress={progress} />}
      <Problem error={error} />
      <div aria-live="polite">{data && <Report {...data} />}</div>
    </>
  );
}

function Report({ status, checked, notChecked, missing }: CheckJson): VNode {
  const lines = (texts: readonly string[]): ComponentChildren =>
    texts.length > 0 && texts.map((text) => <p key={text}>{printable(text)}</p>);
  const verified = status === "verified";
  return (
    <details class={`notice ${verified ? "good" : "warn"}`}>
      <summary>
        {verified ? "Verified: the disk matches its recorded hash." : "No hash was recorded, so the disk is unchecked."}
        {missing.length > 0 && " Its image or parent is not here."}
      </summary>
      <Facts
        rows={[
          ["Checked", lines(checked)],
          ["Not checked", lines(notChecked)],
          ["Missing", lines(missing)],
        ]}
      />
    </details>
  );
}
