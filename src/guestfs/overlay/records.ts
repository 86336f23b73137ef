// What overlayfs writes into the upper to say how it lies over the image.
import { decodePath } from "../names.js";
import type { FsNode } from "../node.js";

const PREFIX = "trusted.overlay.";
/** An overlay that the guest ran on top of its own keeps its records under this, as ordinary attributes. */
const NESTED = `${PREFIX}overlay.`;

export interface Records {
  /** The directory hides what the image has under its path. */
  readonly opaque: boolean;
  /** Where it was in the image before it was renamed: a path from the root, or a name in the same directory. */
  readonly redirect: string | null;
  /** Only the file's attributes were copied up. Its content is still the image's. */
  readonly metacopy: boolean;
}

export const NO_RECORDS: Records = { opaque: false, redirect: null, metacopy: false };

const wholeRoots = new WeakSet<FsNode["volume"]>();

/** Says that no overlay lay over this filesystem. Whatever looks like a record there is the guest's own data. */
export function markAsWhole({ volume }: FsNode): void {
  wholeRoots.add(volume);
}

export function isWhiteout(node: FsNode): boolean {
  return node.kind === "character-device" && node.device === 0;
}

export async function recordsOf(node: FsNode): Promise<Records> {
  if (!node.hasXattrs || wholeRoots.has(node.volume)) return NO_RECORDS;
  const xattrs = await node.xattrs();
  const redirect = xattrs.get(`${PREFIX}redirect`);
  return {
    opaque: node.kind === "directory" && xattrs.get(`${PREFIX}opaque`)?.toString() === "y",
    redirect: redirect ? decodePath(redirect) : null,
    metacopy: node.kind === "file" && xattrs.has(`${PREFIX}metacopy`),
  };
}

/** What `getxattr` gives through the overlay, which takes one level off the names of nested records. */
export async function seenXattrs(node: FsNode): Promise<Map<string, Buffer>> {
  const seen = (name: string): string => (name.startsWith(NESTED) ? PREFIX + name.slice(NESTED.length) : name);
  return new Map([...(await guestXattrs(node))].map(([name, value]) => [seen(name), value]));
}

/** A node's attributes without the overlay's records, in the form for a layer of another overlay. */
export async function guestXattrs(node: FsNode): Promise<Map<string, Buffer>> {
  if (!node.hasXattrs) return new Map();
  const stored = [...(await node.xattrs())];
  if (!wholeRoots.has(node.volume))
    return new Map(stored.filter(([name]) => !name.startsWith(PREFIX) || name.startsWith(NESTED)));
  const nested = (name: string): string => (name.startsWith(PREFIX) ? NESTED + name.slice(PREFIX.length) : name);
  return new Map(stored.map(([name, value]) => [nested(name), value]));
}
