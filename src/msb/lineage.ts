import type { SandboxInfo } from "./sandboxes.js";

/** msb 0.6 forgets a sandbox's snapshot. A label in its own config remembers, for exactly as long as the sandbox lasts. */
export const PARENT_LABEL = "msbsnap.booted-from";

/** The digest, or the 0.7 id, of the snapshot that a sandbox was booted from. */
export function bootedFrom({ config }: SandboxInfo): string | null {
  const labels = config.labels as Record<string, unknown> | null | undefined;
  const recorded = config.snapshot_parent ?? labels?.[PARENT_LABEL];
  return typeof recorded === "string" ? recorded : null;
}
