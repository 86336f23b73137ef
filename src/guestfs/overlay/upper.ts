import { readLink } from "../ext4/content.js";
import { readDirectory } from "../ext4/directory.js";
import { openRoot } from "../ext4/filesystem.js";
import { Inode } from "../ext4/inode.js";
import { readXattrs } from "../ext4/xattrs.js";
import type { DiskReader } from "../../disk/extents.js";
import { FileNotFoundError, InvalidArgumentError } from "../../errors.js";
import type { FileType } from "./entry.js";

/** The guest's root is an overlay: this folder of the disk, laid over the image. */
const UPPER = "upper";
/** Linux's own limit. */
const MAX_SYMLINKS = 40;

/** The prefix of the attributes in which overlayfs keeps its own records. */
export const OVERLAY = "trusted.overlay.";

export interface Located {
  /** With no symlinks, `.` or `..` left in it. */
  readonly path: string;
  readonly inode: Inode;
}

/** The directory that the guest sees as `/`. A disk that has never been under an overlay is shown whole. */
export async function openLayer(disk: DiskReader, signal?: AbortSignal): Promise<Located> {
  const root = await openRoot(disk, signal);
  const upper = await lookUp(root, UPPER);
  return { path: "/", inode: upper?.kind === "directory" ? upper : root };
}

export function typeOf(inode: Inode): FileType {
  const { kind } = inode;
  return kind === "character-device" && inode.device === 0 ? "whiteout" : kind;
}

export async function isOpaque(directory: Inode): Promise<boolean> {
  return (await readXattrs(directory)).get(`${OVERLAY}opaque`)?.toString() === "y";
}

export function childPath(parent: string, name: string): string {
  return parent === "/" ? `/${name}` : `${parent}/${name}`;
}

/** Walks `path` as the guest's kernel would. A symlink never leads out of the layer. */
export async function resolve(root: Located, path: string, last: "follow" | "keep"): Promise<Located> {
  const trail: Located[] = [];
  const pending = path.split("/");
  let symlinks = 0;
  for (let name; (name = pending.shift()) !== undefined;) {
    const parent = trail.at(-1) ?? root;
    if (typeOf(parent.inode) === "whiteout") throw deleted(parent.path);
    if (parent.inode.kind !== "directory")
      throw new FileNotFoundError(`${parent.path} is not a directory, so there is no ${path}`, "Check the path.");
    if (name === "..") trail.pop();
    if (name === "" || name === "." || name === "..") continue;

    const inode = await lookUp(parent.inode, name);
    if (!inode) throw await absent([childPath(parent.path, name), ...pending].join("/"), trail);
    if (inode.kind !== "symlink" || (pending.length === 0 && last === "keep")) {
      trail.push({ path: childPath(parent.path, name), inode });
      continue;
    }
    if (++symlinks > MAX_SYMLINKS)
      throw new InvalidArgumentError(`${path} leads through too many symlinks`, "Check whether they form a loop.");
    const target = await readLink(inode);
    if (target.startsWith("/")) trail.length = 0;
    pending.unshift(...target.split("/"));
  }
  return trail.at(-1) ?? root;
}

export function deleted(path: string): FileNotFoundError {
  return new FileNotFoundError(`${path} was deleted in this snapshot`, "The image still has the original.");
}

async function absent(path: string, trail: readonly Located[]): Promise<FileNotFoundError> {
  const problem = `${path} is not in the snapshot's own layer`;
  for (const directory of trail) {
    if (await isOpaque(directory.inode))
      return new FileNotFoundError(problem, `The image cannot supply it either: ${directory.path} hides its files.`);
  }
  return new FileNotFoundError(
    problem,
    "A snapshot holds only what the guest wrote; to see a file that comes from the image, boot the snapshot.",
  );
}

async function lookUp(directory: Inode, name: string): Promise<Inode | undefined> {
  const found = (await readDirectory(directory)).find((entry) => entry.name === name);
  return found && Inode.read(directory.volume, found.inode);
}
