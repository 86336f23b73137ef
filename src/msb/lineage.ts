import type { Home } from "./home.js";
import type { SandboxInfo } from "./sandboxes.js";

/** The digest, or the 0.7 id, of the snapshot that a sandbox was booted from. */
export async function bootedFrom(_home: Home, sandbox: SandboxInfo): Promise<string | null> {
  const recorded = sandbox.config.snapshot_parent;
  return typeof recorded === "string" ? recorded : null;
}
