import { join } from "node:path";
import * as v from "valibot";
import { SNAPSHOT_ID } from "../artifact/file-names.js";
import { SnapshotIntegrityError } from "../errors.js";
import { orRefuse, validated } from "../json.js";
import { replaceFile } from "../os/staging.js";
import { readRecord, type SandboxInfo } from "./sandboxes.js";

/** msb 0.6 forgets a sandbox's snapshot. A label in its own config remembers, for exactly as long as the sandbox lasts. */
export const PARENT_LABEL = "msbsnap.booted-from";

const LINEAGE_FILE = "snapshot-lineage.json";
const Lineage = v.object({ sandbox_id: v.number(), snapshot_id: v.pipe(v.string(), v.regex(SNAPSHOT_ID)) });

/** The digest, or the 0.7 id, of the snapshot that a sandbox was booted from. */
export function bootedFrom({ config }: SandboxInfo): string | null {
  const labels = config.labels as Record<string, unknown> | null | undefined;
  const recorded = config.snapshot_parent ?? labels?.[PARENT_LABEL];
  return typeof recorded === "string" ? recorded : null;
}

/** The id of the sandbox's latest 0.7 capture, by either tool. It is the next one's parent. */
export function lastCapture({ id, folder }: SandboxInfo): string | null {
  const path = join(folder, LINEAGE_FILE);
  const lineage = orRefuse(
    () => validated(v.optional(Lineage), readRecord(path)),
    (reason) =>
      new SnapshotIntegrityError(
        `${path} is damaged: ${reason}`,
        "Delete it. It only names the next capture's parent.",
      ),
  );
  // Otherwise an earlier sandbox of the same name left it.
  return lineage?.sandbox_id === id ? lineage.snapshot_id : null;
}

/** Call once the snapshot is published, under the lock of `withLineageLock`. */
export function recordCapture({ id, folder }: SandboxInfo, snapshotId: string): Promise<void> {
  return replaceFile(join(folder, LINEAGE_FILE), JSON.stringify({ sandbox_id: id, snapshot_id: snapshotId }));
}
