import type { DiskReader } from "../../disk/extents.js";
import type { Child, Content, DirectoryEntry, FsNode } from "../node.js";
import { openContent } from "./content.js";
import { readDirectory } from "./directory.js";
import { Inode } from "./inode.js";
import { Volume } from "./volume.js";
import { readXattrs } from "./xattrs.js";

/** The root of an uncompressed EROFS: one image layer alone, or msb's merged tree followed by the layers that it names. */
export async function openErofs(devices: readonly DiskReader[], signal?: AbortSignal): Promise<FsNode> {
  const volume = await Volume.open(devices, signal);
  const root = await ErofsNode.read(volume, volume.superblock.rootId);
  if (root.kind !== "directory") throw root.damaged("is the root, but not a directory");
  return root;
}

class ErofsNode extends Inode implements FsNode {
  static async read(volume: Volume, id: number): Promise<FsNode> {
    return new ErofsNode(volume, id, await Inode.bytesOf(volume, id));
  }

  xattrs(): Promise<Map<string, Buffer>> {
    return readXattrs(this);
  }

  content(): Promise<Content> {
    return openContent(this);
  }

  entries(): Promise<DirectoryEntry[]> {
    return readDirectory(this);
  }

  async open(entries: readonly DirectoryEntry[]): Promise<Child[]> {
    const children: Child[] = [];
    for (const { name, id } of entries) children.push({ name, node: await ErofsNode.read(this.volume, id) });
    return children;
  }
}
