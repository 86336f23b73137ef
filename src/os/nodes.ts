// Extended attributes, FIFOs and devices, which Node cannot make.
import { bind, isMac, terminated } from "./system.js";

const MODES = { fifo: 0o010600, "character-device": 0o020600, "block-device": 0o060600 };
const XATTR_NOFOLLOW = 1;

const lsetxattr = bind("int lsetxattr(void *, void *, void *, size_t, int)");
const setxattr = bind("int setxattr(void *, void *, void *, size_t, uint32, int)");
const mkfifo = bind("int mkfifo(void *, uint)");
const mknod = bind("int mknod(void *, uint, uint64)");

/** `name` is in Latin-1. A symlink is not followed. */
export function setXattr(path: string | Buffer, name: string, value: Buffer): void {
  const [file, key] = [terminated(path), terminated(Buffer.from(name, "latin1"))];
  if (isMac) setxattr(file, key, terminated(value), value.length, 0, XATTR_NOFOLLOW);
  else lsetxattr(file, key, terminated(value), value.length, 0);
}

/** It fails if the name is taken. */
export function makeSpecial(
  path: string | Buffer,
  kind: keyof typeof MODES,
  { major, minor }: { major: number; minor: number },
): void {
  const device = isMac ? major * 2 ** 24 + minor : (minor & 0xff) + major * 2 ** 8 + (minor >>> 8) * 2 ** 20;
  if (kind === "fifo") mkfifo(terminated(path), MODES.fifo & 0o777);
  else mknod(terminated(path), MODES[kind], device);
}
