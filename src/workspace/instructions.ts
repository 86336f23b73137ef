import { openFile } from "../guestfs/read.js";
import type { Guest } from "../guestfs/overlay/guest.js";
import { withGuest } from "../store/guest.js";
import { FileNotFoundError, InvalidArgumentError, SnapshotNotFoundError } from "../errors.js";
import type { Home } from "../msb/home.js";
import { getWorkspace } from "./workspaces.js";
import { type AgentInstructions, WORKSPACE_ROOT } from "./types.js";

const MAX_BYTES = 1024 * 1024;

/** Read from the snapshot, since the build may have run on another host, and its script may have written the file. */
export async function readInstructions(home: Home, nameOrId: string, digest?: string): Promise<AgentInstructions[]> {
  const { repos, snapshot } = await getWorkspace(home, nameOrId);
  digest ??= snapshot?.digest;
  if (!digest) return [];
  return withGuest(home, digest, undefined, async (guest) => {
    const found: AgentInstructions[] = [];
    for (const { checkoutPath } of repos) {
      const directory = `${WORKSPACE_ROOT}/${checkoutPath}`;
      const content = await readText(guest, `${directory}/AGENTS.md`);
      if (content) found.push({ directory, ...content });
    }
    return found;
  }).catch((error: unknown) => {
    if (error instanceof SnapshotNotFoundError) return [];
    throw error;
  });
}

/** Null if the path does not lead to a regular file. */
async function readText(guest: Guest, path: string): Promise<Omit<AgentInstructions, "directory"> | null> {
  try {
    const file = await openFile(guest, path);
    const bytes = Buffer.alloc(Math.min(file.size, MAX_BYTES));
    await file.read(bytes, 0);
    const truncated = file.size > bytes.length;
    // As a stream, so that a character that was cut in two is left out.
    return { text: new TextDecoder().decode(bytes, { stream: truncated }), truncated };
  } catch (error) {
    if (error instanceof FileNotFoundError || error instanceof InvalidArgumentError) return null;
    throw error;
  }
}
