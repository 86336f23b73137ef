import type { NodeKind } from "./node.js";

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
  /** It comes from the image, and the guest did not touch it. */
  readonly fromImage: boolean;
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
   * What each guest has at the path. Null where it has nothing, or only a file of an image that is not cached.
   * A directory's size is not totalled here, since each change under it has a line of its own.
   */
  readonly before: FileEntry | null;
  readonly after: FileEntry | null;
  /** Only on a change of `/`, when the snapshots stand on different images. */
  readonly images?: {
    readonly before: ImageIdentity;
    readonly after: ImageIdentity;
    /** Whether the images' own files were compared, which takes both in the cache. */
    readonly compared: boolean;
  };
  /** With the option `patch`, where a regular file's content differs. */
  readonly patch?: TextPatch;
}

export interface Hunk {
  readonly oldStart: number;
  readonly oldLines: number;
  readonly newStart: number;
  readonly newLines: number;
  /** Each starts with a space, `-` or `+`. One that starts with a backslash says that the last had no newline. */
  readonly lines: readonly string[];
}

export type TextPatch =
  | { readonly kind: "text"; readonly hunks: readonly Hunk[] }
  /** `unavailable`: neither side is a regular file, or the content lies in an image that is not cached. */
  | { readonly kind: "binary" | "too_large" | "unavailable" };

export interface ExtractResult {
  /** The file or folder that was written. */
  readonly path: string;
  /** How many files, folders and links came out. */
  readonly entries: number;
  readonly sizeBytes: number;
  /** Guest paths that the host refused, such as two that differ only in case, or a link where it has none. */
  readonly refused: readonly string[];
  readonly notes: readonly string[];
}
