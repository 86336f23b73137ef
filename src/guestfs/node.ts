import type { DiskReader, Extent } from "../disk/extents.js";
import type { Pace } from "../pacer.js";

export type NodeKind = "file" | "directory" | "symlink" | "character-device" | "block-device" | "fifo" | "socket";

export interface Content extends DiskReader {
  /** The parts that are stored. The rest reads as zeros. */
  readonly stored: readonly Extent[];
}

export interface DirectoryEntry {
  /** As `decodeName` gives it, which loses no byte. */
  readonly name: string;
  readonly id: number;
}

/** Anything that has a name in a read-only filesystem. */
export interface FsNode {
  /** Hard links share their `volume` and `id`, and nothing else does. */
  readonly volume: { readonly pace: Pace };
  readonly id: number;
  readonly kind: NodeKind;
  readonly permissions: number;
  readonly uid: number;
  readonly gid: number;
  readonly links: number;
  readonly size: number;
  readonly allocated: number;
  readonly modified: Date;
  /** A device's major and minor numbers, as Linux packs them into 32 bits. */
  readonly device: number;
  readonly hasXattrs: boolean;
  xattrs(): Promise<Map<string, Buffer>>;
  /** A file's bytes, or a symlink's target. */
  content(): Promise<Content>;
  /** A directory's names, in no order. They take far less memory than their nodes, so `open` a batch at a time. */
  entries(): Promise<DirectoryEntry[]>;
  open(entries: readonly DirectoryEntry[]): Promise<FsNode[]>;
  damaged(problem: string): Error;
}
