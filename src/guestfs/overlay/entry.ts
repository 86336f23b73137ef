import type { NodeKind } from "../node.js";

/** A whiteout marks a path of the image as deleted. */
export type FileType = NodeKind | "whiteout";

export interface FileEntry {
  /** The absolute path in the guest. In a name that is not UTF-8, each byte above 127 is written `\xNN`. */
  readonly path: string;
  readonly type: FileType;
  /** A file's length. For a directory, the total of everything under it, with hard links counted once. */
  readonly sizeBytes: number;
  /** The space that it takes in the guest's filesystem, totalled in the same way. */
  readonly allocatedBytes: number;
  /** The permission bits, as for `chmod`. */
  readonly mode: number;
  readonly uid: number;
  readonly gid: number;
  readonly modifiedAt: Date;
  /** Where a symlink points. */
  readonly target: string | null;
  /** A directory that was deleted and made again, and so hides what the image has under its path. */
  readonly opaque: boolean;
}

export interface ImageIdentity {
  readonly ref: string;
  /** The digest of its manifest. */
  readonly digest: string;
}

export interface FileChange {
  readonly path: string;
  readonly change: "added" | "changed" | "deleted";
  /**
   * What each snapshot's own upper has at the path. Null where it has nothing, or only a whiteout.
   * A directory's size is not totalled here, since each change under it has a line of its own.
   */
  readonly before: FileEntry | null;
  readonly after: FileEntry | null;
  /** Only on a change of `/`, when the snapshots stand on different images. The images' own files are not compared. */
  readonly images?: { readonly before: ImageIdentity; readonly after: ImageIdentity };
}
