// POSIX pax headers. Tar libraries take names and attributes as text, and a guest's are bytes.
import { isUtf8 } from "node:buffer";

export const TAR_BLOCK = 512;
const NAME_BYTES = 100;
const CHECKSUM_AT = 148;

/** A key, in Latin-1, and its value. */
export type PaxRecord = readonly [string, Buffer | number];

export interface Header {
  readonly path: Buffer;
  /** The type flag, such as `0` for a file. */
  readonly type: string;
  readonly mode: number;
  readonly uid: number;
  readonly gid: number;
  readonly size: number;
  /** In whole seconds. */
  readonly mtime: number;
  readonly link?: Buffer;
  readonly device?: { readonly major: number; readonly minor: number };
  readonly records?: readonly PaxRecord[];
}

export function padded(size: number): number {
  return Math.ceil(size / TAR_BLOCK) * TAR_BLOCK;
}

/** One ustar block, after an extended header if something does not fit in it. */
export function encodeHeader(header: Header): Buffer {
  const block = Buffer.alloc(TAR_BLOCK);
  const records: PaxRecord[] = [];
  const octal = (at: number, width: number, value: number): void =>
    void block.write(value.toString(8).padStart(width - 1, "0"), at, "latin1");
  const number = (key: string, at: number, width: number, value: number): void => {
    const fits = value >= 0 && value < 8 ** (width - 1);
    octal(at, width, fits ? value : 0);
    if (!fits) records.push([key, value]);
  };
  const name = (key: string, at: number, value: Buffer): void => {
    value.copy(block, at, 0, NAME_BYTES);
    if (value.length > NAME_BYTES) records.push([key, value]);
  };

  name("path", 0, header.path);
  if (header.link) name("linkpath", 157, header.link);
  octal(100, 8, header.mode);
  number("uid", 108, 8, header.uid);
  number("gid", 116, 8, header.gid);
  number("size", 124, 12, header.size);
  number("mtime", 136, 12, header.mtime);
  block.write(header.type, 156, "latin1");
  block.write("ustar\u000000", 257, "latin1");
  octal(329, 8, header.device?.major ?? 0);
  octal(337, 8, header.device?.minor ?? 0);
  let checksum = 0;
  block.fill(" ", CHECKSUM_AT, CHECKSUM_AT + 8);
  for (let at = 0; at < TAR_BLOCK; at++) checksum += block[at] as number;
  block.write(`${checksum.toString(8).padStart(6, "0")}\0`, CHECKSUM_AT, "latin1");

  records.push(...(header.records ?? []));
  if (records.length === 0) return block;
  if (records.some(([key, value]) => /(path|sparse\.name)$/.test(key) && !isUtf8(bytesOf(value))))
    records.unshift(["hdrcharset", Buffer.from("BINARY")]);
  const body = Buffer.concat(records.map(encodeRecord));
  const extended = { path: Buffer.from("PaxHeader"), type: "x", mode: 0o644, uid: 0, gid: 0, mtime: 0 };
  const padding = Buffer.alloc(padded(body.length) - body.length);
  return Buffer.concat([encodeHeader({ ...extended, size: body.length }), body, padding, block]);
}

/** `LENGTH KEY=VALUE\n`, where the length counts its own digits. */
function encodeRecord([key, value]: PaxRecord): Buffer {
  const bytes = bytesOf(value);
  const rest = key.length + bytes.length + " =\n".length;
  const length = rest + String(rest + String(rest).length).length;
  return Buffer.concat([Buffer.from(`${length} ${key}=`, "latin1"), bytes, Buffer.from("\n")]);
}

function bytesOf(value: Buffer | number): Buffer {
  return typeof value === "number" ? Buffer.from(String(value)) : value;
}
