import { accessSync, chmodSync, constants, lstatSync, readdirSync, renameSync, statSync, unlinkSync } from "node:fs";
import { dirname, posix, resolve } from "node:path";
import { FileNotFoundError, ForeignFilesError } from "../../errors.js";
import { withStaging } from "../../os/staging.js";
import type { OperationOptions } from "../../progress.js";
import type { ExtractResult } from "../entry.js";
import { decodeName } from "../names.js";
import type { Guest } from "../overlay/guest.js";
import { type HostPath, ifAllowed } from "./host.js";
import { Selection } from "./selection.js";
import { hostPath, TreeWriter } from "./tree-writer.js";

export interface ExtractRequest extends OperationOptions {
  readonly force?: boolean;
  readonly privileged?: boolean;
}

/**
 * A folder's entries go into `destination`. A file becomes `destination`, or goes into it if that is a folder.
 * All is written in private first and then moved, so a failure or a name that is taken changes nothing.
 */
export async function extractTo(
  guest: Guest,
  guestPath: string,
  destination: string,
  request: ExtractRequest,
): Promise<ExtractResult> {
  const selection = await Selection.of(guest, guestPath, request.privileged);
  const { top } = selection;
  const isFolder = top.node.kind === "directory";
  const named = resolve(destination);
  // The user's own path may lead through symlinks. Nothing under it does.
  const into = statSync(named, { throwIfNoEntry: false })?.isDirectory() ?? false;
  const parent = into || (!isFolder && destination.endsWith("/")) ? named : dirname(named);
  if (!statSync(parent, { throwIfNoEntry: false })?.isDirectory())
    throw new FileNotFoundError(`There is no folder ${parent}`, "Make it first, or choose another destination.");
  const inside = into && !isFolder ? `/${posix.basename(top.path)}` : "";
  const targetOf = (path: string): HostPath => hostPath(named, inside + path);
  if (!(into && isFolder)) checkReplaceable(targetOf(""), request.force);

  return withStaging(parent, async (staging) => {
    const staged = staging.newPath();
    const total = await selection.roughSize(guest);
    const writer = new TreeWriter(selection, staged, { ...request, total });
    await writer.write();

    const plan = new Plan(staged, targetOf, request.force);
    if (into && isFolder) plan.merge("");
    else plan.add("");
    request.signal?.throwIfAborted();
    plan.carryOut();
    for (const { path, mode } of writer.locked)
      if (!plan.merged.has(path)) ifAllowed(() => chmodSync(targetOf(path), mode));
    return {
      path: named + inside,
      entries: writer.entries,
      sizeBytes: writer.sizeBytes,
      refused: [...writer.refused].map((path) => posix.join(top.path, path)).toSorted(),
      notes: selection.notes,
    };
  });
}

/** The renames that bring a staged tree to its place. Paths are relative to both. */
class Plan {
  /** The folders that were there already. They keep their own modes and owners. */
  readonly merged = new Set<string>();
  readonly #moves: Array<{ path: string; unlinkFirst: boolean }> = [];

  constructor(
    private readonly staged: string,
    private readonly targetOf: (path: string) => HostPath,
    private readonly force: boolean | undefined,
  ) {}

  add(path: string): void {
    const there = lstatSync(this.targetOf(path), { throwIfNoEntry: false });
    const isFolder = there !== undefined && lstatSync(hostPath(this.staged, path)).isDirectory();
    if (isFolder && there.isDirectory()) {
      if (there.dev === lstatSync(this.staged).dev) return this.merge(path);
      // No rename leads there, and the moves before it could not be taken back.
      throw new ForeignFilesError(
        `${String(this.targetOf(path))} is on another filesystem`,
        "Extract that folder on its own, or choose another destination.",
      );
    }
    if (there) checkReplaceable(this.targetOf(path), this.force);
    this.#moves.push({ path, unlinkFirst: isFolder });
  }

  merge(path: string): void {
    this.merged.add(path);
    accessSync(this.targetOf(path), constants.W_OK | constants.X_OK);
    for (const name of readdirSync(hostPath(this.staged, path), "buffer")) this.add(`${path}/${decodeName(name)}`);
  }

  carryOut(): void {
    for (const { path, unlinkFirst } of this.#moves) {
      if (unlinkFirst) unlinkSync(this.targetOf(path));
      renameSync(hostPath(this.staged, path), this.targetOf(path));
    }
  }
}

/** A symlink is replaced itself, and never written through. */
function checkReplaceable(path: HostPath, force: boolean | undefined): void {
  const there = lstatSync(path, { throwIfNoEntry: false });
  if (!there) return;
  if (there.isDirectory())
    throw new ForeignFilesError(
      `${String(path)} is a folder, and in the snapshot it is not`,
      "Move it away, or choose another destination.",
    );
  if (!force)
    throw new ForeignFilesError(`${String(path)} exists`, "Choose another destination, or add --force to replace it.");
  if (!there.isFile() && !there.isSymbolicLink() && !there.isFIFO())
    throw new ForeignFilesError(`${String(path)} is a device or a socket`, "Choose another destination.");
}
