import type { DiskReader } from "../../disk/extents.js";
import type { MsbsnapError } from "../../errors.js";
import { openExt4, type Usage, usageOf } from "../ext4/filesystem.js";
import { type FsNode, lookUp } from "../node.js";
import { merge } from "./merge.js";
import { markAsWhole } from "./records.js";

/** A guest's root is an overlay: this folder of the disk, laid over the image. */
const UPPER = "upper";

/** `whole`: the disk is the root itself, as a flat one is. `blank`: no guest has run on it, so it has no upper yet. */
export type Layout = "overlay" | "whole" | "blank";

/** A tree of the guest's files. */
export interface View {
  readonly root: FsNode;
  /** The upper as it is stored, in which whiteouts and opaque directories show. */
  readonly raw: boolean;
  /** Why the image's files are not in a view that should have them. */
  readonly lacksImage: MsbsnapError | null;
}

export interface GuestSetup {
  readonly flat: boolean;
  /** Gives the image's root, nothing for an image without layers, or the reason why it cannot be read. */
  readonly openImage: () => Promise<FsNode | undefined | MsbsnapError>;
  readonly signal?: AbortSignal;
}

/** The files of one snapshot. The image is opened only when something needs it. */
export class Guest {
  #merged: Promise<View> | undefined;

  private constructor(
    readonly layout: Layout,
    /** The upper, or the disk's root where it has none. */
    readonly written: FsNode,
    readonly usage: () => Promise<Usage>,
    private readonly openImage: GuestSetup["openImage"],
  ) {
    if (layout === "whole") markAsWhole(written);
  }

  static async open(disk: DiskReader, { flat, openImage, signal }: GuestSetup): Promise<Guest> {
    const root = await openExt4(disk, signal);
    const guest = (layout: Layout, top: FsNode): Guest => new Guest(layout, top, () => usageOf(root), openImage);
    if (flat) return guest("whole", root);
    const upper = await lookUp(root, UPPER);
    if (upper?.kind === "directory") return guest("overlay", upper);
    return guest((await root.entries()).every(({ name }) => name === "lost+found") ? "blank" : "whole", root);
  }

  async bytesInUse(): Promise<number> {
    return (await this.usage()).bytes;
  }

  /** What the guest wrote. */
  get own(): View {
    return { root: this.written, raw: this.layout !== "whole", lacksImage: null };
  }

  /** What the guest sees. */
  merged(): Promise<View> {
    return (this.#merged ??= this.#merge());
  }

  async #merge(): Promise<View> {
    if (this.layout === "whole") return this.own;
    const image = await this.openImage();
    if (image instanceof Error) return { root: merge(this.written, undefined), raw: false, lacksImage: image };
    return {
      root: this.layout === "blank" && image ? image : merge(this.written, image),
      raw: false,
      lacksImage: null,
    };
  }
}
