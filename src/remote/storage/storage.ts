import type { ArchiveInput, ArchiveOutput } from "../../archive/types.js";

/** An object, as the storage describes it. */
export interface StoredObject {
  readonly key: string;
  readonly size: number;
  /** By the storage's own clock. A registry keeps no times. */
  readonly modifiedMs: number | null;
}

export type Content = string | Uint8Array | readonly Uint8Array[];
export type BlobRef = Pick<StoredObject, "key" | "size">;

/**
 * Objects by key. Each appears whole or not at all. Null means absent: any other trouble rejects.
 * A blob has the key that `blobKey` gives. Any other object is a small record, which names the blobs that it `uses`.
 */
export interface Storage {
  /** Where it is, fit to be shown. */
  readonly location: string;
  /** A registry lists and deletes no blobs. It keeps those that a record uses, and collects the rest itself. */
  readonly kind: "folder" | "s3" | "registry";
  /** Gives at most the first `limit` bytes. */
  get(key: string, limit: number): Promise<Buffer | null>;
  /** Gives fewer bytes if the object ends sooner. */
  getRange(key: string, offset: number, length: number): Promise<Buffer | null>;
  /** Rejects if it is absent. */
  stream(key: string): AsyncIterable<Uint8Array>;
  stat(key: string): Promise<StoredObject | null>;
  /** Every object whose key begins with `prefix`, in no order. */
  list(prefix: string): AsyncIterable<StoredObject>;
  put(key: string, content: Content, uses?: readonly BlobRef[]): Promise<void>;
  /** False if the key is taken. Some servers let two writers win at once, so no data may depend on it. */
  putIfAbsent(key: string, content: Content, uses?: readonly BlobRef[]): Promise<boolean>;
  /** An absent object is no error. */
  delete(key: string): Promise<void>;
  /** Rejects if there is no such place, for a storage that would otherwise look empty. */
  checkExists(): Promise<void>;
  close(): Promise<void>;
}

export const BLOBS = "blobs/";

/** `sha256` is the hash of its content, in hex. */
export function blobKey(sha256: string): string {
  return BLOBS + sha256;
}

export function partsOf(content: Content): readonly Uint8Array[] {
  if (typeof content === "string") return [Buffer.from(content)];
  return content instanceof Uint8Array ? [content] : content;
}

export function joined(content: Content): Buffer {
  const parts = partsOf(content);
  const [only] = parts;
  return only && parts.length === 1 ? Buffer.from(only.buffer, only.byteOffset, only.length) : Buffer.concat(parts);
}

/** Objects by key. Each appears whole or not at all. Null means absent: any other trouble rejects. */
export interface Store {
  /** Where it is, fit to be shown. */
  readonly location: string;
  /** Gives at most the first `limit` bytes. */
  read(key: string, limit: number): Promise<Buffer | null>;
  /** False if the key is taken and `replace` is not set. */
  write(key: string, content: string, replace: boolean): Promise<boolean>;
  size(key: string): Promise<number | null>;
  /** The names in `folder` that begin with `start`. There may be more than it gives, if it gives many. */
  list(folder: string, start: string): Promise<string[]>;
  remove(key: string): Promise<void>;
  /** Stores the archive that `save` writes, which holds about `dataBytes` before compression. */
  upload<Result>(key: string, dataBytes: number, save: (output: ArchiveOutput) => Promise<Result>): Promise<Result>;
  download(key: string): ArchiveInput;
  /** Rejects if there is no such place, for a store that would otherwise look empty. */
  checkExists?(): void;
  close?(): void;
}
