import type { DiskReader } from "../../disk/extents.js";
import { cached } from "./cache.js";
import { Inode } from "./inode.js";
import { recover } from "./journal.js";
import { Pace } from "../../pacer.js";
import { Volume } from "./volume.js";

const ROOT_INODE = 2;

/** The root directory of the filesystem, as a guest would find it after recovery. */
export async function openRoot(disk: DiskReader, signal?: AbortSignal): Promise<Inode> {
  const { volume } = await recover(await Volume.open(cached(disk), new Pace(signal)));
  const root = await Inode.read(volume, ROOT_INODE);
  if (root.kind !== "directory") throw root.damaged("is the root, but not a directory");
  return root;
}
