import { isDeepStrictEqual } from "node:util";
import { endOf, unite } from "../disk/extents.js";
import type { FsNode } from "./node.js";
import { guestXattrs, recordsOf } from "./overlay/records.js";
import { CHUNK } from "./read.js";

/** Compares nodes. Times are left out: a boot rewrites files without changing them, and equal times prove nothing. */
export class Comparer {
  readonly #buffers = [Buffer.allocUnsafe(CHUNK), Buffer.allocUnsafe(CHUNK)] as const;

  constructor(
    /** Whether the nodes are of bare uppers, where the overlay's records stand in for what the image would give. */
    private readonly raw: boolean,
    private readonly advance: (bytes: number) => void,
  ) {}

  async same(a: FsNode, b: FsNode): Promise<boolean> {
    const { kind } = a;
    if (kind !== b.kind || a.permissions !== b.permissions || a.uid !== b.uid || a.gid !== b.gid) return false;
    if ((a.hasXattrs || b.hasXattrs) && !isDeepStrictEqual(await this.#marks(a), await this.#marks(b))) return false;
    if (kind !== "file" && kind !== "symlink") return !kind.endsWith("-device") || a.device === b.device;
    return a.size === b.size && this.#sameContent(a, b);
  }

  async #marks(node: FsNode): Promise<unknown> {
    return [await guestXattrs(node), this.raw && (await recordsOf(node))];
  }

  async #sameContent(a: FsNode, b: FsNode): Promise<boolean> {
    const [first, second] = [await a.content(), await b.content()];
    // Holes that both have are skipped.
    for (const extent of unite(first.stored.concat(second.stored))) {
      for (let offset = extent.offset; offset < endOf(extent); offset += CHUNK) {
        const length = Math.min(CHUNK, endOf(extent) - offset);
        const [x, y] = [this.#buffers[0].subarray(0, length), this.#buffers[1].subarray(0, length)];
        await first.read(x, offset);
        await second.read(y, offset);
        this.advance(length);
        if (!x.equals(y)) return false;
      }
    }
    return true;
  }
}
