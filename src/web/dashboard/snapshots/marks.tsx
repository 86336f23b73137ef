import type { VNode } from "preact";
import type { SnapshotJson } from "../../contract.js";
import { matcherOf } from "../filter.js";
import { Badge, type Tone } from "../parts.js";
import { isInSharedGroup, titleOf } from "./names.js";
import { isVerifying, verdictOf } from "./verdicts.js";

/** The badges beside a snapshot's name. */
function marksOf(snapshot: SnapshotJson): Array<[string, Tone]> {
  const marks: Array<[string, Tone]> = [];
  if (snapshot.head && isInSharedGroup(snapshot)) marks.push(["head", "busy"]);
  if (snapshot.pinned) marks.push(["pinned", "plain"]);
  if (snapshot.missingParent) marks.push(["parent missing", "warn"]);
  if (snapshot.damage) marks.push([snapshot.condition.replace("_", " "), "bad"]);
  else if (isVerifying(snapshot)) marks.push(["verifying", "busy"]);
  else if (verdictOf(snapshot)?.state === "damaged") marks.push(["damaged", "bad"]);
  return marks;
}

export function Marks({ snapshot }: { snapshot: SnapshotJson }): VNode {
  return (
    <>
      {marksOf(snapshot).map(([text, tone]) => (
        <Badge key={text} tone={tone}>
          {text}
        </Badge>
      ))}
    </>
  );
}

export function snapshotMatcher(filter: string): (snapshot: SnapshotJson) => boolean {
  const matches = matcherOf(filter);
  return (snapshot) =>
    matches({
      ...snapshot,
      words: [snapshot.name ? titleOf(snapshot) : "", ...marksOf(snapshot).map(([text]) => text)],
    });
}
