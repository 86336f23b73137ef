import { bind, isMac, terminated } from "./system.js";

const XATTR_NOFOLLOW = 1;

export interface Xattr {
  readonly name: Buffer;
  readonly value: Buffer;
}

const list = bind(
  isMac ? "int64 listxattr(void *, void *, size_t, int)" : "int64 llistxattr(void *, void *, size_t)",
  "ENOTSUP",
);
const get = bind(
  isMac
    ? "int64 getxattr(void *, void *, void *, size_t, uint32, int)"
    : "int64 lgetxattr(void *, void *, void *, size_t)",
);
const [LIST_OPTIONS, GET_OPTIONS] = isMac ? [[XATTR_NOFOLLOW], [0, XATTR_NOFOLLOW]] : [[], []];

/** The extended attributes of a file, or of a link itself, in the order of their names. */
export function xattrsOf(path: Buffer): Xattr[] {
  const file = terminated(path);
  const names = fetched((target) => list(file, target, target.length, ...LIST_OPTIONS));
  return names
    .toString("latin1")
    .split("\0")
    .slice(0, -1)
    .toSorted()
    .map((text) => Buffer.from(text, "latin1"))
    .map((name) => ({
      name,
      value: fetched((target) => get(file, terminated(name), target, target.length, ...GET_OPTIONS)),
    }));
}

/** Given no room, these calls tell how much they need. */
function fetched(call: (target: Buffer) => number): Buffer {
  const target = Buffer.alloc(Math.max(0, call(Buffer.alloc(0))));
  return target.length > 0 ? target.subarray(0, call(target)) : target;
}
