// Verifying belongs to the tab and not to a page, so it goes on while another snapshot is open.
import type { CheckJson, ProgressJson, SnapshotJson } from "../../contract.js";
import { hasCode, requestWithProgress } from "../api.js";
import { Observable } from "../observable.js";
import { TabMemory } from "../tab-memory.js";
import { routeOf } from "./names.js";

export type Verdict =
  | { readonly state: "waiting" | "running"; readonly progress?: ProgressJson }
  | { readonly state: "stopped" }
  | { readonly state: "checked"; readonly at: string; readonly report: CheckJson }
  | { readonly state: "damaged" | "failed"; readonly message: string };

const memory = new TabMemory<Verdict>("verdict");
const underWay = new Map<string, { verdict: Verdict; cancellation: AbortController }>();
/** One at a time: they would share the drive, and each takes one of the browser's six connections. */
let queue = Promise.resolve();

/** Rises whenever a verdict changes. */
export const verdictChanges = new Observable(0);

/** A verdict is about the snapshot as it was listed, and says nothing once that has changed. */
function keyOf({ id, condition, allocatedBytes }: SnapshotJson): string {
  return [id, condition, allocatedBytes].join();
}

export function verdictOf(snapshot: SnapshotJson): Verdict | undefined {
  return underWay.get(snapshot.id)?.verdict ?? memory.get(keyOf(snapshot));
}

export function isVerifying({ id }: SnapshotJson): boolean {
  return underWay.has(id);
}

export function cancelVerify({ id }: SnapshotJson): void {
  underWay.get(id)?.cancellation.abort();
  underWay.delete(id);
  verdictChanges.set(verdictChanges.value + 1);
}

export function verify(snapshot: SnapshotJson): Promise<void> {
  if (isVerifying(snapshot)) return queue;
  const cancellation = new AbortController();
  const { signal } = cancellation;
  const show = (verdict: Verdict): void => {
    if (signal.aborted) return;
    if (verdict.state === "waiting" || verdict.state === "running") {
      underWay.set(snapshot.id, { verdict, cancellation });
    } else {
      underWay.delete(snapshot.id);
      memory.set(keyOf(snapshot), verdict);
    }
    verdictChanges.set(verdictChanges.value + 1);
  };
  // This is what remains if it is cancelled, or the page is reloaded.
  memory.set(keyOf(snapshot), { state: "stopped" });
  addEventListener("pagehide", () => cancelVerify(snapshot), { signal });
  show({ state: "waiting" });
  queue = queue.then(() => {
    show({ state: "running" });
    return requestWithProgress<CheckJson>(routeOf(snapshot, "verify"), { method: "POST", signal }, (progress) =>
      show({ state: "running", progress }),
    ).then(
      (report) => show({ state: "checked", at: new Date().toISOString(), report }),
      (error: Error) =>
        show({ state: hasCode(error, "snapshot_integrity") ? "damaged" : "failed", message: error.message }),
    );
  });
  return queue;
}
