import type { FileEntry } from "./entry.js";
import { readLink } from "./node.js";
import type { Guest, View } from "./overlay/guest.js";
import { isWhiteout, recordsOf } from "./overlay/records.js";
import { type LastLink, resolveSeen } from "./overlay/resolve.js";
import type { Located } from "./walk.js";

/** A directory's size starts at nothing, for a caller that totals it. */
export type OpenEntry = { -readonly [Key in keyof FileEntry]: FileEntry[Key] };

export async function entryAt(guest: Guest, path: string, last: LastLink): Promise<FileEntry> {
  const found = await resolveSeen(guest, path, last);
  return toFileEntry(guest, found.view, found);
}

export async function toFileEntry(guest: Guest, view: View, { path, node }: Located): Promise<OpenEntry> {
  const type = view.raw && isWhiteout(node) ? "whiteout" : node.kind;
  return {
    path,
    type,
    sizeBytes: type === "directory" ? 0 : node.size,
    allocatedBytes: node.allocated,
    mode: node.permissions,
    uid: node.uid,
    gid: node.gid,
    modifiedAt: node.modified,
    target: type === "symlink" ? await readLink(node) : null,
    opaque: view.raw && type === "directory" && (await recordsOf(node)).opaque,
    fromImage: node.volume !== guest.written.volume,
  };
}
