import { diffWordsWithSpace } from "diff";
import type { HunkJson } from "../contract.js";

/** Beyond these, marking words takes long and tells little. */
const MAX_MARKED_LENGTH = 1000;
const MAX_WORD_EDITS = 24;

export interface Line {
  readonly number: number;
  readonly parts: ReadonlyArray<{ readonly text: string; readonly marked: boolean }>;
  /** It is the file's last, and no newline follows it. */
  unended?: boolean;
}

/** Lines that both sides have, or lines of the old side and those that took their place. */
export interface Run {
  readonly changed: boolean;
  readonly before: Line[];
  readonly after: Line[];
}

export function runsOf({ oldStart, newStart, lines }: HunkJson): Run[] {
  const runs: Run[] = [];
  const next = { before: oldStart, after: newStart };
  let latest: Line[] = [];
  for (const line of lines) {
    const sign = line[0];
    if (sign === "\\") {
      for (const each of latest) each.unended = true;
      continue;
    }
    const changed = sign !== " ";
    if (runs.at(-1)?.changed !== changed) runs.push({ changed, before: [], after: [] });
    const sides =
      sign === "-" ? (["before"] as const) : sign === "+" ? (["after"] as const) : (["before", "after"] as const);
    latest = sides.map((side) => {
      const entry = { number: next[side]++, parts: [{ text: line.slice(1), marked: false }] };
      runs.at(-1)?.[side].push(entry);
      return entry;
    });
  }
  for (const run of runs) if (run.changed) markWords(run);
  return runs;
}

function markWords({ before, after }: Run): void {
  for (const [index, old] of before.entries()) {
    const fresh = after[index];
    if (!fresh) return;
    const [from = "", to = ""] = [old.parts[0]?.text, fresh.parts[0]?.text];
    if (from.length + to.length > MAX_MARKED_LENGTH) continue;
    const words = diffWordsWithSpace(from, to, { maxEditLength: MAX_WORD_EDITS });
    const kept = words?.reduce(
      (sum, { added, removed, value }) => sum + (added || removed ? 0 : value.trim().length),
      0,
    );
    // Two lines with little in common are not an edit of one another.
    if (!words || !kept || 3 * kept < Math.min(from.length, to.length)) continue;
    const partsWithout = (kind: "added" | "removed"): Line["parts"] =>
      words
        .filter((word) => !word[kind])
        .map(({ value, added, removed }) => ({ text: value, marked: added || removed }));
    before[index] = { ...old, parts: partsWithout("added") };
    after[index] = { ...fresh, parts: partsWithout("removed") };
  }
}
