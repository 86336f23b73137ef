import type { TransferOutcome } from "../sdk/index.js";
import { errorJson, reportError } from "./exit.js";
import type { Session } from "./session.js";

/** How `push` and `pull` end for several snapshots. `show` prints one result, and `jsonOf` gives its fields. */
export function printOutcomes<Result>(
  session: Session,
  outcomes: ReadonlyArray<TransferOutcome<Result>>,
  show: (result: Result) => void,
  jsonOf: (result: Result) => object,
): void {
  const entryOf = (each: TransferOutcome<Result>): object => ({
    target: each.target,
    ...(each.error ? { error: errorJson(each.error) } : jsonOf(each.result)),
  });
  if (session.json) session.print(outcomes.map(entryOf), []);
  for (const each of outcomes) {
    if (each.error) session.note(`${each.target}: failed`);
    else if (!session.json) show(each.result);
  }
  for (const error of new Set(outcomes.map((each) => each.error))) if (error) reportError(error);
}
