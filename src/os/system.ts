// The system calls that Node lacks, and all that differs between Linux and macOS. No Mac has run the macOS branches.
import { closeSync, constants, fchownSync, fstatSync, ftruncateSync, writeSync } from "node:fs";
import { constants as osConstants } from "node:os";
import { getSystemErrorMap } from "node:util";
import type Koffi from "koffi";
import { loadKoffi } from "./native.js";

export const isMac: boolean = process.platform === "darwin";
const HOLE_UNIT = 4096;
const [SEEK_DATA, SEEK_HOLE] = isMac ? [4, 3] : [3, 4];
const [LOCK_SH, LOCK_EX, LOCK_NB] = [1, 2, 4];
const AT_FDCWD = isMac ? -2 : -100;
const AT_EMPTY_PATH = 0x1000;
/** O_SYMLINK on macOS and O_PATH on Linux: a link is opened itself, and is not followed. */
const OPEN_ITSELF = isMac ? 0x200000 | constants.O_NONBLOCK : 0x200000 | constants.O_NOFOLLOW;
const CLONE_NOOWNERCOPY = 2;
/** musl has no function for this call. The architectures that are not listed share one table of numbers. */
const SYS_RENAMEAT2 =
  ({ x64: 316, ia32: 353, arm: 382, ppc64: 357, s390x: 347 } as Record<string, number>)[process.arch] ?? 276;
const RENAME_EXCHANGE = 2;
const PUNCH_HOLE_KEEP_SIZE = 3;
const F_PUNCHHOLE = 99;
const FICLONE = 0x40049409;
const [MADV_DONTFORK, MADV_HUGEPAGE] = [10, 14];
const RWF_NOWAIT = 8;
const [F_SETSIG, F_SETLEASE, F_RDLCK, F_UNLCK] = [10, 1024, 0, 2];

/** APFS fills a hole of less than about 16 MiB with stored zeros when the file is written past it. */
export const FILLS_HOLES: boolean = isMac;
/** On macOS, libuv makes both fsync and fdatasync an F_FULLFSYNC, which empties the cache of the whole drive. */
export const SYNC_FLUSHES_DRIVE: boolean = isMac;

type Argument = number | string | Uint8Array | BigInt64Array;

let loaded: { koffi: typeof Koffi; libc: ReturnType<typeof Koffi.load> } | undefined;

/** Loaded on first use: listing and opening snapshots need none of it. */
function native(): NonNullable<typeof loaded> {
  if (!loaded) {
    const koffi = loadKoffi();
    loaded = { koffi, libc: koffi.load(null) };
  }
  return loaded;
}

/** Binds a C function that returns -1 on failure. It throws as Node's own calls do, or gives -1 for an `expected` error. */
export function bind(
  prototype: string,
  ...expected: Array<keyof typeof osConstants.errno>
): (...args: Argument[]) => number {
  let call: ((...args: Argument[]) => number | bigint) | undefined;
  return (...args) => {
    call ??= native().libc.func(prototype);
    const result = Number(call(...args));
    if (result !== -1) return result;
    const errno = native().koffi.errno();
    if (expected.some((code) => osConstants.errno[code] === errno)) return -1;
    const [code, text] = getSystemErrorMap().get(-errno) ?? [`errno ${errno}`, "unknown error"];
    const name = /(\w+)\(/.exec(prototype)?.[1];
    throw Object.assign(new Error(`${code}: ${text}, ${name}`), { code, errno: -errno, syscall: name });
  };
}

const lseek = bind("int64 lseek(int, int64, int)", "ENXIO");
const flock = bind("int flock(int, int)", "EAGAIN");
const syscall = bind("long syscall(long, ...)", "EINVAL", "ENOSYS", "ENOTSUP");
const renamexNp = bind("int renamex_np(str, str, uint)", "EINVAL", "ENOTSUP");
const fallocate = bind("int fallocate(int, int, int64, int64)");
const madvise = bind("int madvise(void *, size_t, int)");
const preadv2 = bind("int64 preadv2(int, void *, int, int64, int)", "EAGAIN");
// Apple's arm64 passes variadic arguments on the stack, so these must be declared as variadic.
const openat = bind("int openat(int, str, int, ...)", "ENOENT");
const fcntl = bind("int fcntl(int, int, ...)");
const ficlone = bind("int ioctl(int, ulong, int)");
const fclonefileat = bind("int fclonefileat(int, int, str, uint32)");
const chflags = bind("int chflags(str, uint)");
const fchownat = bind("int fchownat(int, str, uint, uint, int)");

/** The next offset that holds data, or -1 if there is none. Undefined if the search fails. `offset` must be in a hole. */
export function seekData(fd: number, offset: number): number | undefined {
  return attempt(() => lseek(fd, offset, SEEK_DATA));
}

/** The next offset that is in a hole. Undefined if the search fails, as it may on macOS when only data is left. */
export function seekHole(fd: number, offset: number): number | undefined {
  const hole = attempt(() => lseek(fd, offset, SEEK_HOLE));
  return hole === -1 ? undefined : hole;
}

export function tryFlock(fd: number, mode: "shared" | "exclusive"): boolean {
  return flock(fd, (mode === "shared" ? LOCK_SH : LOCK_EX) | LOCK_NB) === 0;
}

/** Swaps two paths in one step. False if the filesystem cannot. */
export function exchange(a: string, b: string): boolean {
  if (isMac) return renamexNp(a, b, RENAME_EXCHANGE) === 0;
  const paths = [a, b].flatMap((path) => ["long", AT_FDCWD, "str", path]);
  try {
    return syscall(SYS_RENAMEAT2, ...paths, "long", RENAME_EXCHANGE) === 0;
  } catch (error) {
    const failure = error as Error;
    failure.message = failure.message.replace(/syscall$/, () => `swap '${a}' with '${b}'`);
    throw failure;
  }
}

/** Makes a range inside the file read as zeros, and frees its whole blocks. */
export function punchHole(fd: number, offset: number, length: number): void {
  if (!isMac) return void fallocate(fd, PUNCH_HOLE_KEEP_SIZE, offset, length);
  // F_PUNCHHOLE takes only whole blocks.
  const end = offset + length;
  const first = Math.min(end, Math.ceil(offset / HOLE_UNIT) * HOLE_UNIT);
  const last = Math.max(first, end - (end % HOLE_UNIT));
  if (first < last) fcntl(fd, F_PUNCHHOLE, "void *", BigInt64Array.of(0n, BigInt(first), BigInt(last - first)));
  const zero = (from: number, to: number): void => {
    for (let at = from; at < to;) at += writeSync(fd, new Uint8Array(to - at), 0, to - at, at);
  };
  zero(offset, first);
  zero(last, end);
}

/** Makes a new file that shares all of another's extents, and has its mode. This is how macOS clones. */
export function cloneToPath(path: string, sourceFd: number): boolean {
  if (!isMac || attempt(() => fclonefileat(sourceFd, AT_FDCWD, path, CLONE_NOOWNERCOPY)) !== 0) return false;
  // The clone of a locked file is locked too.
  attempt(() => chflags(path, 0));
  return true;
}

/** Makes an empty file share all of another's extents. Filesystems refuse in many ways, some midway: it is then left empty. */
export function reflink(targetFd: number, sourceFd: number): boolean {
  if (!isMac && attempt(() => ficlone(targetFd, FICLONE, sourceFd)) === 0) return true;
  if (fstatSync(targetFd).size > 0) ftruncateSync(targetFd, 0);
  return false;
}

/** Runs `use` on the entry `name` of an open folder, if it is there. A link is not followed. */
export function withEntry(folderFd: number, name: string, use: (fd: number) => void): void {
  const fd = openat(folderFd, name, OPEN_ITSELF);
  if (fd === -1) return;
  try {
    use(fd);
  } finally {
    closeSync(fd);
  }
}

/** For a descriptor of `withEntry`. */
export function changeOwner(fd: number, uid: number, gid: number): void {
  if (isMac) fchownSync(fd, uid, gid);
  else fchownat(fd, "", uid, gid, AT_EMPTY_PATH);
}

export function addressOf(bytes: Uint8Array): number {
  return Number(native().koffi.address(bytes));
}

/**
 * For memory that a device will transfer to. In huge pages that takes fewer and larger requests, and a fork during
 * one must not share it with the child: see O_DIRECT in open(2). It is only advice, which a kernel may not take.
 */
export function prepareForDevice(memory: Uint8Array): void {
  for (const advice of isMac ? [] : [MADV_DONTFORK, MADV_HUGEPAGE])
    attempt(() => madvise(memory, memory.length, advice));
}

const oneByte = new Uint8Array(new SharedArrayBuffer(1));

/** Whether the page cache has the byte at `offset`. True where that cannot be told. */
export function isCached(fd: number, offset: number): boolean {
  const vector = BigInt64Array.of(BigInt(addressOf(oneByte)), 1n);
  return attempt(() => preadv2(fd, vector, 1, offset, RWF_NOWAIT)) !== -1;
}

/** The kernel grants a read lease only on a file that nobody has open, or mapped, for writing. `fd` must be read-only. */
export function mayHaveWriter(fd: number): boolean {
  const control = (command: number, value: number): boolean => attempt(() => fcntl(fd, command, "int", value)) === 0;
  // A lease is broken by a signal. This one is ignored, where the usual one would end the process.
  if (isMac || !control(F_SETSIG, osConstants.signals.SIGURG) || !control(F_SETLEASE, F_RDLCK)) return true;
  control(F_SETLEASE, F_UNLCK);
  return false;
}

function attempt(call: () => number): number | undefined {
  try {
    return call();
  } catch {
    return undefined;
  }
}

/** As C takes a string, for a name that need not be UTF-8. */
export function terminated(bytes: string | Buffer): Buffer {
  return Buffer.concat([Buffer.from(bytes), Buffer.of(0)]);
}
