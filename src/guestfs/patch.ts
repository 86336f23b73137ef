import { isUtf8 } from "node:buffer";
import { structuredPatch } from "diff";
import type { TextPatch } from "./entry.js";
import { type FsNode, readWhole } from "./node.js";
import type { Guest } from "./overlay/guest.js";
import { hasContent } from "./overlay/merge.js";
import { tryResolve, resolvePath } from "./overlay/resolve.js";

const MAX_BYTES = 2 << 20;
/** The time grows with the square of the lines that differ, and the guest chooses them. */
const MAX_MS = 2000;

/** How the text differs between two nodes. What is not a regular file counts as empty. */
export async function patchOf(nodes: ReadonlyArray<FsNode | undefined>, withImage: boolean): Promise<TextPatch> {
  if (!nodes.some((node) => node?.kind === "file")) return { kind: "unavailable" };
  const texts: string[] = [];
  for (const node of nodes) {
    const file = node?.kind === "file" ? node : undefined;
    if (file && !(await hasContent(file, withImage))) return { kind: "unavailable" };
    if (file && file.size > MAX_BYTES) return { kind: "too_large" };
    const bytes = file ? await readWhole(file) : Buffer.alloc(0);
    if (bytes.includes(0) || !isUtf8(bytes)) return { kind: "binary" };
    texts.push(bytes.toString());
  }
  const [before = "", after = ""] = texts;
  const patch = structuredPatch("", "", before, after, undefined, undefined, { context: 3, timeout: MAX_MS });
  return patch ? { kind: "text", hunks: patch.hunks } : { kind: "too_large" };
}

export async function patchAt(before: Guest, after: Guest, path: string): Promise<TextPatch> {
  const views = [await before.merged(), await after.merged()] as const;
  const found = [await tryResolve(views[0], path, "keep"), await tryResolve(views[1], path, "keep")];
  // This throws, and says why the path is absent.
  if (!found.some(Boolean)) await resolvePath(views[1], path, "keep");
  return patchOf(
    found.map((located) => located?.node),
    views.every((view) => !view.lacksImage),
  );
}
