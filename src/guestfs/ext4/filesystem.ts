import type { DiskReader } from "../../disk/extents.js";
import { Pace } from "../../pacer.js";
import type { Child, Content, DirectoryEntry, FsNode } from "../node.js";
import { cached } from "../cache.js";
import { openContent } from "./content.js";
import { readDirectory } from "./directory.js";
import { Inode } from "./inode.js";
import { recover } from "./journal.js";
import { Volume } from "./volume.js";
import { INLINE_DATA, readXattrs } from "./xattrs.js";

const ROOT_INODE = 2;

/** The root directory of the filesystem, as a guest would find it after recovery. */
export async function openExt4(disk: DiskReader, signal?: AbortSignal): Promise<FsNode & Inode> {
  const { volume } = await recover(await Volume.open(cached(disk), new Pace(signal)));
  const root = Ext4Node.of(await Inode.read(volume, ROOT_INODE));
  if (root.kind !== "directory") throw root.damaged("is the root, but not a directory");
  return root;
}

export interface Usage {
  /** What the files and the filesystem's own tables take. */
  readonly bytes: number;
  /** There are no more files than this. */
  readonly mostFiles: number;
}

export async function usageOf({ volume }: Inode): Promise<Usage> {
  let [blocks, mostFiles] = [volume.superblock.blockCount, 0];
  await volume.eachGroup((group) => {
    blocks -= group.freeBlocks;
    mostFiles += group.inodesEverUsed;
  });
  return { bytes: blocks * volume.superblock.blockSize, mostFiles };
}

class Ext4Node extends Inode implements FsNode {
  static of({ volume, id, table, start }: Inode): Ext4Node {
    return new Ext4Node(volume, id, table, start);
  }

  async xattrs(): Promise<Map<string, Buffer>> {
    const xattrs = await readXattrs(this);
    xattrs.delete(INLINE_DATA);
    return xattrs;
  }

  content(): Promise<Content> {
    return openContent(this);
  }

  entries(): Promise<DirectoryEntry[]> {
    return readDirectory(this);
  }

  async open(entries: readonly DirectoryEntry[]): Promise<Child[]> {
    const ids = entries.map(({ id }) => id);
    const inodes = await Inode.readAll(this.volume, ids);
    return entries.map(({ name, id }) => ({ name, node: Ext4Node.of(inodes.get(id) as Inode) }));
  }
}
