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
  /** Gives fewer bytes if the object ends sooner. They are the start of `into`, if given, which must be long enough. */
  getRange(key: string, offset: number, length: number, into?: Buffer): Promise<Buffer | null>;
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
