// The listing of an owned directory volume, `directory.bin`. Numbers are little-endian, and a u64 count leads each list.
import { type BigIntStats, lstatSync, readdirSync, readlinkSync } from "node:fs";
import { LimitExceededError, UnsupportedError } from "../errors.js";
import { isMac } from "../os/system.js";
import { type Xattr, xattrsOf } from "../os/xattrs.js";
import { Pace } from "../pacer.js";

const SCHEMA = "microsandbox.owned-directory/1";
const [DIRECTORY, FILE, SYMLINK] = [0, 1, 2];
const MAX_ENTRIES = 1_000_000;
const MAX_DEPTH = 256;
const MAX_LISTING_BYTES = 64 << 20;
/** The host's own labels, which mean nothing to a guest. */
const HOST_XATTR = /^(security\.selinux|com\.apple\.(provenance|quarantine|macl))$/;
/** Holds the owner and the mode that the guest sees. The mode is at byte 12. */
const GUEST_STAT_XATTR = "user.msb.override_stat";
const GUEST_KINDS = [0o100000, 0o040000, 0o120000];
const NANOSECONDS = 1_000_000_000n;

/** A file that is stored under the hex SHA-256 of its bytes. */
export interface Payload {
  readonly digest: string;
  readonly bytes: number;
}

/** Lists the tree at `root`, and has `keep` take each regular file once, however many names it has. */
export async function listOwnedDirectory(
  root: string,
  title: string,
  keep: (path: Buffer) => Promise<Payload>,
  signal?: AbortSignal,
): Promise<Buffer> {
  const pace = new Pace(signal);
  const [entries, objects]: [Buffer[], Buffer[]] = [[], []];
  const objectOf = new Map<string, number>();
  const tooLarge = (what: string): Error =>
    new LimitExceededError(`${title} has ${what}, which msb cannot restore`, "Keep such data in a disk volume.");

  const visit = async (path: Buffer, names: readonly Buffer[]): Promise<void> => {
    if (pace.due) await pace.rest();
    if (entries.length === MAX_ENTRIES) throw tooLarge(`over ${MAX_ENTRIES} entries`);
    if (names.length > MAX_DEPTH) throw tooLarge(`folders nested over ${MAX_DEPTH} deep`);
    const stats = lstatSync(path, { bigint: true });
    const refusal = (why: string): Error =>
      new UnsupportedError(
        `${title} cannot be captured: ${JSON.stringify(`/${names.join("/")}`)} ${why}`,
        "Delete it in the sandbox, or keep such data in a disk volume.",
      );
    if (names.length === 0 && !stats.isDirectory()) throw refusal("is not a folder");
    const inode = `${stats.dev}:${stats.ino}`;
    if (!objectOf.has(inode)) {
      objectOf.set(inode, objects.length);
      const xattrs = guestXattrs(path, refusal);
      objects.push(Buffer.concat([...(await contentOf(path, stats, keep, refusal)), ...metadataOf(stats, xattrs)]));
    }
    entries.push(Buffer.concat([...list(names.map(sized)), i64(objectOf.get(inode) as number)]));
    for (const name of stats.isDirectory() ? readdirSync(path, "buffer").toSorted(Buffer.compare) : [])
      await visit(Buffer.concat([path, Buffer.from("/"), name]), [...names, name]);
  };
  await visit(Buffer.from(root), []);

  const listing = Buffer.concat([sized(SCHEMA), sized("unix"), ...list(entries), ...list(objects)]);
  if (listing.length > MAX_LISTING_BYTES) throw tooLarge(`a listing of over ${MAX_LISTING_BYTES} bytes`);
  return listing;
}

async function contentOf(
  path: Buffer,
  stats: BigIntStats,
  keep: (path: Buffer) => Promise<Payload>,
  refusal: (why: string) => Error,
): Promise<Buffer[]> {
  if (stats.isDirectory()) return [u32(DIRECTORY)];
  if (stats.isSymbolicLink()) return [u32(SYMLINK), sized(readlinkSync(path, "buffer"))];
  if (!stats.isFile()) throw refusal("is a pipe, a socket or a device");
  const { digest, bytes } = await keep(path);
  return [u32(FILE), sized(digest), i64(bytes)];
}

function guestXattrs(path: Buffer, refusal: (why: string) => Error): Xattr[] {
  const xattrs = xattrsOf(path).filter(({ name }) => !HOST_XATTR.test(name.toString()));
  for (const { name: bytes, value } of xattrs) {
    const name = bytes.toString();
    if (!isMac && !name.startsWith("user.")) throw refusal(`has the extended attribute ${JSON.stringify(name)}`);
    if (name !== GUEST_STAT_XATTR) continue;
    if (value.length !== 20 || value[0] !== 1)
      throw refusal("has its owner recorded in a way that msbsnap does not know");
    if (!GUEST_KINDS.includes(value.readUInt32LE(12) & 0o170000)) throw refusal("is a pipe, a socket or a device");
  }
  return xattrs;
}

function metadataOf(stats: BigIntStats, xattrs: readonly Xattr[]): Buffer[] {
  return [
    u32(Number(stats.mode) & 0o777),
    ...[stats.atimeNs, stats.mtimeNs].flatMap(secondsAndRest),
    ...list(xattrs.map(({ name, value }) => Buffer.concat([sized(name), sized(value)]))),
    Buffer.of(Number(stats.isSymbolicLink())),
  ];
}

/** The rest is positive before 1970 too. */
function secondsAndRest(time: bigint): Buffer[] {
  const rest = ((time % NANOSECONDS) + NANOSECONDS) % NANOSECONDS;
  return [i64((time - rest) / NANOSECONDS), i64(rest)];
}

function list(items: readonly Buffer[]): Buffer[] {
  return [i64(items.length), ...items];
}

function sized(content: string | Buffer): Buffer {
  const bytes = Buffer.from(content);
  return Buffer.concat([i64(bytes.length), bytes]);
}

function i64(value: number | bigint): Buffer {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigInt64LE(BigInt(value));
  return bytes;
}

function u32(value: number): Buffer {
  return i64(value).subarray(0, 4);
}
