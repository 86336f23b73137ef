import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { printable } from "../../text.js";
import type { HunkJson } from "../contract.js";
import { type Line, type Run, runsOf } from "./diff-rows.js";
import { counted } from "./parts.js";

const MAX_SHOWN_LINES = 3000;
const SIGNS = { removed: "−", added: "+", same: "" };

type Kind = keyof typeof SIGNS;

export function TextDiff({
  label,
  hunks,
  split,
}: {
  label: string;
  hunks: readonly HunkJson[];
  split?: boolean;
}): VNode {
  const { shown, hidden } = useMemo(() => {
    let room = MAX_SHOWN_LINES;
    const cut = hunks.flatMap((hunk) => {
      const lines = hunk.lines.slice(0, Math.max(0, room));
      room -= hunk.lines.length;
      return lines.length > 0 ? [runsOf({ ...hunk, lines })] : [];
    });
    return { shown: cut, hidden: -room };
  }, [hunks]);
  return (
    <div class="diff" role="region" aria-label={label} tabIndex={0}>
      <table>
        <colgroup>
          <col class="number" />
          <col class={split ? undefined : "number"} />
          {split && <col class="number" />}
          <col />
        </colgroup>
        {shown.map((runs, index) => (
          <tbody key={index}>{runs.flatMap(split ? splitRows : unifiedRows)}</tbody>
        ))}
      </table>
      {hidden > 0 && <p class="notice plain">{counted(hidden, "more line")} not shown.</p>}
    </div>
  );
}

function unifiedRows({ changed, before, after }: Run): VNode[] {
  const row = (kind: Kind, old: Line | undefined, fresh: Line | undefined): VNode => (
    <tr>
      <td class={`number ${kind}`}>{old?.number}</td>
      <td class={`number ${kind}`}>{fresh?.number}</td>
      {textCell(kind, fresh ?? old)}
    </tr>
  );
  if (!changed) return before.map((line, index) => row("same", line, after[index]));
  return [
    ...before.map((line) => row("removed", line, undefined)),
    ...after.map((line) => row("added", undefined, line)),
  ];
}

function splitRows({ changed, before, after }: Run): VNode[] {
  const half = (kind: Kind, line: Line | undefined): VNode[] => [
    <td class={`number ${line ? kind : "absent"}`}>{line?.number}</td>,
    textCell(kind, line),
  ];
  return Array.from({ length: Math.max(before.length, after.length) }, (_, index) => (
    <tr>
      {half(changed ? "removed" : "same", before[index])}
      {half(changed ? "added" : "same", after[index])}
    </tr>
  ));
}

function textCell(kind: Kind, line: Line | undefined): VNode {
  if (!line) return <td class="absent" />;
  return (
    <td class={`text ${kind}`} data-sign={SIGNS[kind]}>
      {line.parts.map(({ text, marked }) => (marked ? <mark>{visible(text)}</mark> : visible(text)))}
      {line.unended && <small> no newline at the end</small>}
    </td>
  );
}

/** A character that reorders or hides text must not disguise a change. */
function visible(text: string): string {
  return text.replaceAll("\r", "␍").split("\t").map(printable).join("\t");
}
