import { bytesInUse, openExt4 } from "../ext4/filesystem.js";
import { decodePath } from "../names.js";
import type { FsNode } from "../node.js";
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
  readonly node: FsNode;
}

type Upper = Located & { bytesInUse(): Promise<number> };

/** The directory that the guest sees as `/`. A disk that has never been under an overlay is shown whole. */
export async function openUpper(disk: DiskReader, signal?: AbortSignal): Promise<Upper> {
  const root = await openExt4(disk, signal);
  const upper = await lookUp(root, UPPER);
  return { path: "/", node: upper?.kind === "directory" ? upper : root, bytesInUse: () => bytesInUse(root) };
}

export function typeOf(node: FsNode): FileType {
  const { kind } = node;
  return kind === "character-device" && node.device === 0 ? "whiteout" : kind;
}

export async function isOpaque(directory: FsNode): Promise<boolean> {
  return (await directory.xattrs()).get(`${OVERLAY}opaque`)?.toString() === "y";
}

export async function readLink(node: FsNode): Promise<string> {
  const [content, target] = [await node.content(), Buffer.allocUnsafe(node.size)];
  await content.read(target, 0);
  return decodePath(target);
}

export function childPath(parent: string, name: string): string {
  return parent === "/" ? `/${name}` : `${parent}/${name}`;
}

/** Walks `path` as the guest's kernel would. A symlink never leads out of the upper. */
export async function resolve(root: Located, path: string, last: "follow" | "keep"): Promise<Located> {
  const trail: Located[] = [];
  const pending = path.split("/");
  let symlinks = 0;
  for (let name; (name = pending.shift()) !== undefined;) {
    const parent = trail.at(-1) ?? root;
    if (typeOf(parent.node) === "whiteout") throw deleted(parent.path);
    if (parent.node.kind !== "directory")
      throw new FileNotFoundError(`${parent.path} is not a directory, so there is no ${path}`, "Check the path.");
    if (name === "..") trail.pop();
    if (name === "" || name === "." || name === "..") continue;

    const node = await lookUp(parent.node, name);
    if (!node) throw await absent([childPath(parent.path, name), ...pending].join("/"), trail);
    if (node.kind !== "symlink" || (pending.length === 0 && last === "keep")) {
      trail.push({ path: childPath(parent.path, name), node });
      continue;
    }
    if (++symlinks > MAX_SYMLINKS)
      throw new InvalidArgumentError(`${path} leads through too many symlinks`, "Check whether they form a loop.");
    const target = await readLink(node);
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
    if (await isOpaque(directory.node))
      return new FileNotFoundError(problem, `The image cannot supply it either: ${directory.path} hides its files.`);
  }
  return new FileNotFoundError(
    problem,
    "A snapshot holds only what the guest wrote; to see a file that comes from the image, boot the snapshot.",
  );
}

async function lookUp(directory: FsNode, name: string): Promise<FsNode | undefined> {
  return (await directory.open((await directory.entries()).filter((entry) => entry.name === name)))[0];
}
