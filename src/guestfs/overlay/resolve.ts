import { FileNotFoundError, InvalidArgumentError, type MsbsnapError, NotFoundError } from "../../errors.js";
import { childPath } from "../names.js";
import { lookUp, readLink } from "../node.js";
import type { Located } from "../walk.js";
import type { Guest, View } from "./guest.js";
import { MergedNode } from "./merge.js";
import { isWhiteout, recordsOf } from "./records.js";

/** Linux's own limit. */
const MAX_SYMLINKS = 40;

/** What to do with a symlink at the end of a path. */
export type LastLink = "follow" | "keep";

/** Walks `path` as the guest's kernel would. A symlink never leads out of the view. */
export async function resolvePath(view: View, path: string, last: LastLink): Promise<Located> {
  const root = { path: "/", node: view.root };
  const trail: Located[] = [];
  const pending = path.split("/");
  let symlinks = 0;
  for (let name; (name = pending.shift()) !== undefined;) {
    const parent = trail.at(-1) ?? root;
    if (parent.node.kind !== "directory")
      throw new FileNotFoundError(`${parent.path} is not a directory, so there is no ${path}`, "Check the path.");
    if (name === "..") trail.pop();
    if (name === "" || name === "." || name === "..") continue;

    const node = await lookUp(parent.node, name);
    if (!node) throw await absent(view, [root, ...trail], name, pending);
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

/** Undefined if there is no such path. */
export function tryResolve(view: View, path: string, last: LastLink): Promise<Located | undefined> {
  return resolvePath(view, path, last).catch((error: unknown) => {
    if (error instanceof FileNotFoundError) return undefined;
    throw error;
  });
}

/** Finds a path among what the guest wrote, also by way of the image's symlinks. It may give a whiteout. */
export async function resolveWritten(guest: Guest, path: string): Promise<Located> {
  const direct = await tryResolve(guest.own, path, "keep");
  return direct ?? resolvePath(guest.own, (await resolvePath(await guest.merged(), path, "keep")).path, "keep");
}

/** Finds what the guest sees at a path. The image is opened only if the upper cannot settle it. */
export async function resolveSeen(guest: Guest, path: string, last: LastLink): Promise<Located & { view: View }> {
  const written = await tryResolve(guest.own, path, last);
  const settled = written && written.node.kind !== "directory" && !isWhiteout(written.node);
  if (settled && !(await recordsOf(written.node)).metacopy) return { ...written, view: guest.own };
  const view = await guest.merged();
  return { ...(await resolvePath(view, path, last)), view };
}

export function onlyAttributes(path: string, { lacksImage }: View): MsbsnapError {
  return needsImage(`The snapshot holds only the attributes of ${path}`, lacksImage as MsbsnapError);
}

async function absent(view: View, trail: readonly Located[], name: string, rest: readonly string[]): Promise<Error> {
  const parent = trail.at(-1) as Located;
  const here = childPath(parent.path, name);
  const path = [here, ...rest].join("/");
  const unwritten = `${path} is not among the files that the guest wrote`;
  if (view.raw) return new FileNotFoundError(unwritten, "To list the image's files too, add --with-image.");
  if (parent.node instanceof MergedNode && (await lookUp(parent.node.upper, name)))
    return new FileNotFoundError(`${here} was deleted in this snapshot`, "The image still has the original.");
  if (!view.lacksImage) return new FileNotFoundError(`The guest has no ${path}`, "Look for it with `msbsnap find`.");
  for (const directory of trail) {
    if ((await recordsOf(directory.node)).opaque)
      return new FileNotFoundError(unwritten, `The image cannot supply it either: ${directory.path} hides its files.`);
  }
  return needsImage(unwritten, view.lacksImage);
}

/** Only an image that is absent makes the file absent. One that is damaged or unreadable is its own error. */
function needsImage(problem: string, fault: MsbsnapError): MsbsnapError {
  return fault instanceof NotFoundError ? new FileNotFoundError(`${problem}. ${fault.problem}`, fault.hint) : fault;
}

export function withoutImageNote({ problem, hint }: MsbsnapError): string {
  return `Only what the guest wrote is included. ${problem}. ${hint}`;
}
