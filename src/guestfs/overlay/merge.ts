import { FileNotFoundError } from "../../errors.js";
import { type Child, type Content, type DirectoryEntry, type FsNode, lookUp, type NodeKind } from "../node.js";
import { isWhiteout, NO_RECORDS, recordsOf } from "./records.js";

/** A name that only the image has in a merged directory, or else one of the upper, which may cover the image's. */
interface MergedEntry extends DirectoryEntry {
  readonly onlyInImage?: true;
  readonly covers?: DirectoryEntry;
}

/** The root that overlayfs makes of the two. Without an image it is the upper, less its whiteouts. */
export function merge(upper: FsNode, image: FsNode | undefined): FsNode {
  return new MergedNode(upper, image, image);
}

/** A directory of the upper, or a file of which it has only the attributes. Every other node stands for itself. */
export class MergedNode implements FsNode {
  readonly volume: FsNode["volume"];
  readonly id: number;
  readonly kind: NodeKind;
  readonly permissions: number;
  readonly uid: number;
  readonly gid: number;
  readonly links: number;
  readonly size: number;
  readonly allocated: number;
  readonly modified: Date;
  readonly device = 0;
  readonly hasXattrs: boolean;

  constructor(
    readonly upper: FsNode,
    /** The image's directory that shows through, or its file that has the content. */
    readonly lower: FsNode | undefined,
    private readonly image: FsNode | undefined,
  ) {
    this.volume = upper.volume;
    this.id = upper.id;
    this.kind = upper.kind;
    this.permissions = upper.permissions;
    this.uid = upper.uid;
    this.gid = upper.gid;
    this.links = upper.links;
    this.size = upper.size;
    this.allocated = (this.kind === "file" && lower ? lower : upper).allocated;
    this.modified = upper.modified;
    this.hasXattrs = upper.hasXattrs;
  }

  xattrs(): Promise<Map<string, Buffer>> {
    return this.upper.xattrs();
  }

  async content(): Promise<Content> {
    if (!this.image) throw new FileNotFoundError("A file's content lies in the image", "Get the image into the cache.");
    if (this.lower?.size !== this.size) throw this.damaged("takes its content from a file that the image lacks");
    return this.lower.content();
  }

  async entries(): Promise<MergedEntry[]> {
    const written = await this.upper.entries();
    if (!this.lower) return written;
    const below = new Map((await this.lower.entries()).map((entry) => [entry.name, entry]));
    const entries: MergedEntry[] = written.map((entry) => {
      const covers = below.get(entry.name);
      return below.delete(entry.name) ? { ...entry, covers } : entry;
    });
    for (const entry of below.values()) entries.push({ ...entry, onlyInImage: true });
    return entries;
  }

  async open(entries: readonly MergedEntry[]): Promise<Child[]> {
    const written = (await this.upper.open(entries.filter((entry) => !entry.onlyInImage))).values();
    const below = ((await this.lower?.open(entries.filter((entry) => entry.onlyInImage))) ?? []).values();
    const children: Child[] = [];
    for (const { name, onlyInImage, covers } of entries) {
      const child = (onlyInImage ? below : written).next().value as Child;
      const { node } = child;
      if (isWhiteout(node)) continue;
      const plain = onlyInImage || (node.kind !== "directory" && !node.hasXattrs);
      children.push(plain ? child : { name, node: await this.#mergeChild(node, covers) });
    }
    return children;
  }

  damaged(problem: string): Error {
    return this.upper.damaged(problem);
  }

  async #mergeChild(upper: FsNode, covers: DirectoryEntry | undefined): Promise<FsNode> {
    const { opaque, redirect, metacopy } = upper.hasXattrs ? await recordsOf(upper) : NO_RECORDS;
    if (upper.kind !== "directory" && !metacopy) return upper;
    let lower: FsNode | undefined;
    if (!opaque && redirect !== null) lower = await this.#follow(redirect);
    else if (!opaque && covers) lower = (await this.lower?.open([covers]))?.[0]?.node;
    return new MergedNode(upper, lower?.kind === upper.kind ? lower : undefined, this.image);
  }

  /** No directory has an entry `..`, so a redirect cannot leave the image. */
  async #follow(redirect: string): Promise<FsNode | undefined> {
    let node = redirect.startsWith("/") ? this.image : this.lower;
    for (const name of redirect.replace(/^\//, "").split("/"))
      node = node?.kind === "directory" ? await lookUp(node, name) : undefined;
    return node;
  }
}

/** False for a file whose content stayed in an image that is not at hand. */
export async function hasContent(node: FsNode, withImage: boolean): Promise<boolean> {
  return withImage || !node.hasXattrs || !(await recordsOf(node)).metacopy;
}
