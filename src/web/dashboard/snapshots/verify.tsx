import type { ComponentChildren, VNode } from "preact";
import { printable } from "../../../text.js";
import type { CheckJson, SnapshotJson } from "../../contract.js";
import { Age, Facts, Problem, Working } from "../parts.js";
import { cancelVerify, verdictOf } from "./verdicts.js";

/** How verifying is going, or what came of it. */
export function Verification({ snapshot }: { snapshot: SnapshotJson }): VNode | null {
  const verdict = verdictOf(snapshot);
  switch (verdict?.state) {
    case undefined:
      return null;
    case "waiting":
    case "running":
      return (
        <Working
          label={verdict.state === "waiting" ? "Waiting for another verify" : "Verifying"}
          progress={verdict.progress}
        >
          <button onClick={() => cancelVerify(snapshot)}>Cancel</button>
        </Working>
      );
    case "stopped":
      return <p class="notice plain">Verifying was stopped before the end.</p>;
    case "checked":
      return <Report {...verdict.report} at={verdict.at} />;
    default:
      return <Problem error={verdict} />;
  }
}

function Report({ status, checked, notChecked, missing, at }: CheckJson & { at: string }): VNode {
  const lines = (texts: readonly string[]): ComponentChildren =>
    texts.length > 0 && texts.map((text) => <p key={text}>{printable(text)}</p>);
  const verified = status === "verified";
  return (
    <details class={`notice ${verified ? "good" : "warn"}`}>
      <summary>
        {verified ? (
          <>
            Verified <Age time={at} />: the disk matched its recorded hash.
          </>
        ) : (
          "No hash was recorded, so the disk is unchecked."
        )}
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
