import { endOf, type Extent, totalLength, unite } from "../../disk/extents.js";
import { encodePath } from "../names.js";
import { type Content, deviceNumbers, type FsNode, NodeMap, readLink } from "../node.js";
import { guestXattrs } from "../overlay/records.js";
import { CHUNK } from "../read.js";
import { encodeHeader, type Header, padded, type PaxRecord, TAR_BLOCK } from "./header.js";

const TYPES = { file: "0", symlink: "2", "character-device": "3", "block-device": "4", directory: "5", fifo: "6" };
const HARD_LINK = "1";

export interface TarEntry {
  /** Relative, and without a slash at the end. */
  readonly path: string;
  readonly node: FsNode;
  /** In place of the node's own. */
  readonly permissions?: number;
  readonly xattrs?: ReadonlyMap<string, Buffer>;
  /** Writes an empty regular file with the node's owner and time, whatever the node is. */
  readonly empty?: boolean;
}

export interface TarOptions {
  /** Keeps holes, in the form that GNU tar and bsdtar read. Otherwise they are written as zeros. */
  readonly sparse?: boolean;
  /** Writes each name of a hard-linked symlink, FIFO or device as one of its own. */
  readonly linksOnlyFiles?: boolean;
  /** Leaves out the attributes that have no value, and is told of each entry that has some. */
  readonly skipEmptyXattr?: () => void;
  /** Told of the files' bytes as they are read. */
  readonly advance?: (bytes: number) => void;
}

/** A whole pax archive. The same entries give the same bytes. Sockets are left out, since tar has no type for them. */
export async function* tarOf(entries: AsyncIterable<TarEntry>, options: TarOptions = {}): AsyncGenerator<Buffer> {
  const firstNames = new NodeMap<string>();
  let [chunk, used] = [Buffer.allocUnsafe(CHUNK), 0];
  const take = (): Buffer => {
    const full = chunk.subarray(0, used);
    [chunk, used] = [Buffer.allocUnsafe(CHUNK), 0];
    return full;
  };

  for await (const entry of entries) {
    if (entry.node.kind === "socket" && !entry.empty) continue;
    const { head, content, extents } = await memberOf(entry, firstNames, options);
    if (used + head.length > CHUNK) yield take();
    if (head.length > CHUNK) yield head;
    else used += head.copy(chunk, used);
    for (const extent of extents) {
      for (let offset = extent.offset, length; offset < endOf(extent); offset += length) {
        if (used === CHUNK) yield take();
        length = Math.min(CHUNK - used, endOf(extent) - offset);
        await content?.read(chunk.subarray(used, (used += length)), offset);
        options.advance?.(length);
      }
    }
    chunk.fill(0, used, (used = padded(used)));
  }
  yield Buffer.concat([chunk.subarray(0, used), Buffer.alloc(2 * TAR_BLOCK)]);
}

/** The blocks that start a member, and the parts of its content that follow them. */
async function memberOf(
  { path, node, permissions = node.permissions, xattrs, empty }: TarEntry,
  firstNames: NodeMap<string>,
  { sparse, linksOnlyFiles, skipEmptyXattr }: TarOptions,
): Promise<{ head: Buffer; content?: Content; extents: readonly Extent[] }> {
  const kind = (empty ? "file" : node.kind) as keyof typeof TYPES;
  const records = empty ? [] : xattrRecords(xattrs ?? (await guestXattrs(node)), skipEmptyXattr);
  const header: Header = {
    path: encodePath(kind === "directory" ? `${path}/` : path),
    type: TYPES[kind],
    mode: permissions,
    uid: node.uid,
    gid: node.gid,
    size: 0,
    mtime: Math.floor(node.modified.getTime() / 1000),
    records,
  };
  const bare = (fields: Partial<Header>): { head: Buffer; extents: [] } => ({
    head: encodeHeader({ ...header, ...fields }),
    extents: [],
  });
  if (empty || kind === "directory") return bare({});
  const isLinked = node.links > 1 && (kind === "file" || !linksOnlyFiles);
  const first = isLinked ? firstNames.claim(node, path) : undefined;
  if (first !== undefined) return bare({ type: HARD_LINK, link: encodePath(first) });
  if (kind === "symlink") return bare({ link: encodePath(await readLink(node)) });
  if (kind !== "file") return bare(kind === "fifo" ? {} : { device: deviceNumbers(node) });

  const content = await node.content();
  const { size } = content;
  if (!sparse || totalLength(content.stored) === size)
    return { head: encodeHeader({ ...header, size }), content, extents: [{ offset: 0, length: size }] };

  // The map comes first in the member's data, and an empty run closes it at the file's length.
  const extents = unite(content.stored);
  const runs = [...extents, { offset: size, length: 0 }];
  const text = `${runs.length}\n${runs.map(({ offset, length }) => `${offset}\n${length}\n`).join("")}`;
  const map = Buffer.alloc(padded(text.length));
  map.write(text);
  records.push(
    ["GNU.sparse.major", 1],
    ["GNU.sparse.minor", 0],
    ["GNU.sparse.name", header.path],
    ["GNU.sparse.realsize", size],
  );
  // A reader that does not know the form must not take the packed bytes for the file.
  const packed = { path: encodePath(`GNUSparseFile.0/${node.id}`), size: map.length + totalLength(extents) };
  return { head: Buffer.concat([encodeHeader({ ...header, ...packed }), map]), content, extents };
}

/** `=` would end the key, so it is escaped as GNU tar does. */
function xattrRecords(xattrs: ReadonlyMap<string, Buffer>, skipEmpty?: () => void): PaxRecord[] {
  const kept = [...xattrs].filter(([, value]) => value.length > 0 || !skipEmpty);
  if (kept.length < xattrs.size) skipEmpty?.();
  return kept
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, value]) => [`SCHILY.xattr.${name.replace(/%(?=25|3D)|=/g, encodeURIComponent)}`, value]);
}
