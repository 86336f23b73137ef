// What may leave a guest that is not trusted, whether for a folder or for a tar stream.
import { InvalidArgumentError } from "../../errors.js";
import type { FsNode } from "../node.js";
import type { Guest, View } from "../overlay/guest.js";
import { hasContent } from "../overlay/merge.js";
import { seenXattrs } from "../overlay/records.js";
import { onlyAttributes, resolveSeen, withoutImageNote } from "../overlay/resolve.js";
import { type Located, type Visit, walk } from "../walk.js";

const [SETUID, SETGID] = [0o4000, 0o2000];
/** The others give powers, as `security.capability` does, or mean something to the host's kernel. */
const HARMLESS_XATTR = /^(user\.|system\.posix_acl_(access|default)$)/;

export class Selection {
  readonly #counts = new Map<string, number>();

  private constructor(
    readonly top: Located,
    private readonly view: View,
    private readonly privileged: boolean,
  ) {}

  static async of(guest: Guest, path: string, privileged = false): Promise<Selection> {
    const { view, ...top } = await resolveSeen(guest, path, "keep");
    const selection = new Selection(top, view, privileged);
    if (!(await hasContent(top.node, !view.lacksImage))) throw onlyAttributes(top.path, view);
    if (selection.#admits(top.node)) return selection;
    throw new InvalidArgumentError(
      `${top.path} is a ${top.node.kind}`,
      top.node.kind === "socket" ? "A socket cannot be copied." : "To make a device on this machine, add --privileged.",
    );
  }

  async roughSize(guest: Guest): Promise<number> {
    return this.top.node.kind === "directory" ? guest.bytesInUse() : this.top.node.size;
  }

  /** What lies under the top. */
  async *visits(): AsyncGenerator<Visit[]> {
    for await (const visits of walk(this.top)) {
      const admitted: Visit[] = [];
      for (const visit of visits) {
        const { node } = visit;
        if (node.hasXattrs && !(await hasContent(node, !this.view.lacksImage)))
          this.count("Files left out because their content is in the image");
        else if (this.#admits(node)) admitted.push(visit);
      }
      yield admitted;
    }
  }

  /** On a directory, setgid only says which group new files get. */
  permissionsOf({ permissions, kind }: FsNode): number {
    if (this.privileged || kind === "directory" || !(permissions & (SETUID | SETGID))) return permissions;
    this.count("Files that lost a setuid or setgid bit, which --privileged keeps");
    return permissions & ~(SETUID | SETGID);
  }

  async xattrsOf(node: FsNode): Promise<Map<string, Buffer>> {
    if (!node.hasXattrs) return new Map();
    const xattrs = await seenXattrs(node);
    for (const name of xattrs.keys()) {
      if (name.includes("\0")) throw node.damaged("has a malformed attribute");
      if (this.privileged || HARMLESS_XATTR.test(name)) continue;
      this.count("Security and trusted attributes left out, which --privileged keeps");
      xattrs.delete(name);
    }
    return xattrs;
  }

  /** Counts something that the user is told of once, at the end. */
  count(what: string, times = 1): void {
    if (times > 0) this.#counts.set(what, (this.#counts.get(what) ?? 0) + times);
  }

  get notes(): string[] {
    const { lacksImage } = this.view;
    const counted = [...this.#counts].map(([what, count]) => `${what}: ${count}.`);
    return lacksImage ? [withoutImageNote(lacksImage), ...counted] : counted;
  }

  #admits({ kind }: FsNode): boolean {
    if (kind === "socket") this.count("Sockets left out");
    else if (!this.privileged && kind.endsWith("-device")) this.count("Devices left out, which --privileged keeps");
    else return true;
    return false;
  }
}
