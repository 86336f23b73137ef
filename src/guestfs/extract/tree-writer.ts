import { closeSync, ftruncateSync, linkSync, mkdirSync, openSync, rmdirSync, statSync, symlinkSync } from "node:fs";
import { endOf } from "../../disk/extents.js";
import { makeSpecial } from "../../os/nodes.js";
import { Pace } from "../../pacer.js";
import type { OperationOptions } from "../../progress.js";
import { encodePath } from "../names.js";
import { type Content, deviceNumbers, type FsNode, NodeMap, readLink } from "../node.js";
import { CHUNK, roughMeter } from "../read.js";
import type { Located } from "../walk.js";
import { applyAttributes, type Attributes, type Denials, type HostPath, isRefusedKind, isRefusedName } from "./host.js";
import type { Selection } from "./selection.js";
import { MAX_SMALL_FILE, SmallFiles } from "./small-files.js";
import { CREATE, writeAll } from "./worker.js";

const OWNER_RWX = 0o700;

/** A node that waits for its turn. `path` is relative to the top: empty, or starting with a slash. */
interface Pending extends Attributes {
  readonly path: string;
  readonly xattrs: ReadonlyMap<string, Buffer> | undefined;
}

export function hostPath(root: string, path: string): HostPath {
  return path.includes("\\") ? Buffer.concat([Buffer.from(root), encodePath(path)]) : root + path;
}

/**
 * Writes a selection at `root`, a new path in a private folder. Nothing can land elsewhere: every call here fails if its
 * name is taken, a directory is entered only after it was made here, and symlinks are made after everything else.
 */
export class TreeWriter {
  entries = 0;
  sizeBytes = 0;
  /** Relative paths that the host would not take. */
  readonly refused = new Set<string>();
  /** Directories that their owner may not change, deepest first. They get their modes once they are in place. */
  readonly locked: Array<{ path: string; mode: number }> = [];

  readonly #denials: Denials = { owners: 0, xattrs: 0 };
  readonly #firstNames = new NodeMap<string>();
  readonly #directories: Pending[] = [];
  readonly #hardLinks: Array<{ path: string; first: string }> = [];
  readonly #symlinks: Array<Pending & { target: string }> = [];
  readonly #isRoot = process.geteuid?.() === 0;
  readonly #fresh: { mode: number; uid: number; gid: number };
  readonly #small: SmallFiles;
  readonly #pace: Pace;
  readonly #advance: (bytes: number) => void;
  #chunk: Buffer | undefined;

  constructor(
    private readonly selection: Selection,
    private readonly root: string,
    options: OperationOptions & { total: number },
  ) {
    // The umask, an ACL and a setgid folder all shape a new file. What they give need not be set again for each.
    mkdirSync(root, 0o777);
    this.#fresh = statSync(root);
    rmdirSync(root);
    this.#pace = new Pace(options.signal);
    this.#advance = roughMeter(options, "extracting", options.total);
    this.#small = new SmallFiles(
      this.#fresh.mode & 0o777,
      (files, { refused, deniedOwners }) => {
        for (const index of refused) this.refused.add(files[index]?.path.slice(root.length) as string);
        this.#denials.owners += deniedOwners;
        this.#advance(files.reduce((sum, { size }) => sum + size, 0));
      },
      options.signal,
    );
  }

  async write(): Promise<void> {
    try {
      await this.#addAll();
      await this.#small.finish();
    } finally {
      await this.#small.stop();
    }
    for (const { path, first } of this.#hardLinks) {
      if (this.refused.has(first)) this.refused.add(path);
      else this.#make(path, (at) => linkSync(hostPath(this.root, first), at));
      if (this.#pace.due) await this.#pace.rest();
    }
    for (const link of this.#symlinks) {
      if (this.#make(link.path, (at) => symlinkSync(encodePath(link.target), at))) this.#apply(link, null);
      if (this.#pace.due) await this.#pace.rest();
    }
    for (const directory of this.#directories.reverse()) {
      const mode = directory.mode | OWNER_RWX;
      const asMade = !directory.xattrs && mode === (this.#fresh.mode & (0o7000 | (mode & 0o777)));
      this.#apply(directory, asMade ? null : mode);
      if (mode !== directory.mode) this.locked.push(directory);
      if (this.#pace.due) await this.#pace.rest();
    }
    this.entries -= this.refused.size;
    this.selection.count("Owners that this machine did not allow", this.#denials.owners);
    this.selection.count("Attributes that this machine did not allow", this.#denials.xattrs);
  }

  async #addAll(): Promise<void> {
    const { top } = this.selection;
    const cut = top.path === "/" ? 0 : top.path.length;
    await this.#add({ path: "", node: top.node });
    let refusedAt = Infinity;
    for await (const visits of this.selection.visits()) {
      for (const { path, node, depth } of visits) {
        if (depth > refusedAt) continue;
        await this.#add({ path: path.slice(cut), node });
        refusedAt = node.kind === "directory" && this.refused.has(path.slice(cut)) ? depth : Infinity;
      }
    }
  }

  async #add({ path, node }: Located): Promise<void> {
    const { kind } = node;
    this.entries++;
    // On macOS, a hard link to a symlink would be one to its target.
    const linkable = node.links > 1 && kind !== "directory" && kind !== "symlink";
    const first = linkable ? this.#firstNames.claim(node, path) : undefined;
    if (first !== undefined) return void this.#hardLinks.push({ path, first });

    const xattrs = node.hasXattrs ? await this.selection.xattrsOf(node) : undefined;
    const pending: Pending = {
      path,
      mode: this.selection.permissionsOf(node),
      owner: this.#ownerOf(node),
      modifiedMs: node.modified.getTime(),
      xattrs: xattrs?.size ? xattrs : undefined,
    };
    if (kind === "file") return this.#addFile(pending, await node.content());
    if (kind === "symlink") return void this.#symlinks.push({ ...pending, target: await readLink(node) });
    if (kind === "directory") {
      if (this.#make(path, (at) => mkdirSync(at, (pending.mode & 0o777) | OWNER_RWX))) this.#directories.push(pending);
    } else if (this.#make(path, (at) => makeSpecial(at, kind as "fifo", deviceNumbers(node)))) {
      this.#apply(pending, pending.mode);
    }
  }

  async #addFile(pending: Pending, content: Content): Promise<void> {
    const { size } = content;
    const { path, mode, owner, modifiedMs, xattrs } = pending;
    this.sizeBytes += size;
    const spans = size <= MAX_SMALL_FILE && !xattrs && !path.includes("\\") && content.spans();
    if (spans) return this.#small.add({ path: this.root + path, size, spans, mode, owner, modifiedMs });

    let fd = -1;
    if (!this.#make(path, (at) => (fd = openSync(at, CREATE, 0o600)))) return;
    try {
      const chunk = (this.#chunk ??= Buffer.allocUnsafe(CHUNK));
      ftruncateSync(fd, size);
      for (const extent of content.stored) {
        for (let offset = extent.offset; offset < endOf(extent); offset += CHUNK) {
          const length = Math.min(CHUNK, endOf(extent) - offset);
          await content.read(chunk.subarray(0, length), offset);
          writeAll(fd, chunk, length, offset);
          this.#advance(length);
        }
      }
    } finally {
      closeSync(fd);
    }
    this.#apply(pending, mode);
  }

  #ownerOf({ uid, gid }: FsNode): Attributes["owner"] {
    return this.#isRoot && (uid !== this.#fresh.uid || gid !== this.#fresh.gid) ? [uid, gid] : null;
  }

  /** False if the host refuses the name, or that kind of file. */
  #make(path: string, create: (at: HostPath) => unknown): boolean {
    try {
      create(hostPath(this.root, path));
      return true;
    } catch (error) {
      if (path === "" || !(isRefusedName(error) || isRefusedKind(error))) throw error;
      this.refused.add(path);
      return false;
    }
  }

  #apply({ path, owner, modifiedMs, xattrs }: Pending, mode: number | null): void {
    applyAttributes(hostPath(this.root, path), { mode, owner, modifiedMs }, xattrs, this.#denials);
  }
}
