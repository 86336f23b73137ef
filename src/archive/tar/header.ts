import { Header } from "tar/header";
import { UnsupportedError } from "../../errors.js";
import { PRIVATE_FILE } from "../../os/durable.js";
import { isVolumePath } from "../layout.js";
import {
  denseMember,
  EXTENSION_SLOTS,
  HEADER_SLOTS,
  isMacLitter,
  type Member,
  NUMBER_BYTES,
  paddingAfter,
  REAL_SIZE_AT,
  slotsOf,
  storedSizeOf,
  TAR_BLOCK,
  writeNumber,
} from "./format.js";

const MAX_PATH_BYTES = 99;
const [MAGIC_AT, CHECKSUM_AT] = [257, 148];

/** Refuses a path that msb cannot read, or that a reader would pass over. */
export function checkMemberPath(path: string): void {
  if (Buffer.byteLength(path) <= MAX_PATH_BYTES ? !isMacLitter(path) : isVolumePath(path)) return;
  throw new UnsupportedError(
    `${path} is ${isMacLitter(path) ? "a name that macOS keeps for itself" : "too long a name for msb's archives"}`,
    "Copy the snapshot's folder instead.",
  );
}

/** A GNU header, with its sparse map. Owner and time are fixed, so that one snapshot gives one archive. */
export function encodeHeader(member: Member): Buffer {
  const { path } = member;
  checkMemberPath(path);
  const type = storedSizeOf(member) < member.size ? "SparseFile" : "File";
  if (Buffer.byteLength(path) <= MAX_PATH_BYTES) return encode(member, type);
  const name = Buffer.from(`${path}\0`);
  return Buffer.concat([
    encode(denseMember("././@LongLink", name.length), "NextFileHasLongPath"),
    name,
    Buffer.alloc(paddingAfter(name.length)),
    encode({ ...member, path: path.replaceAll("/", "_").slice(-MAX_PATH_BYTES) }, type),
  ]);
}

function encode(member: Member, type: "File" | "SparseFile" | "NextFileHasLongPath"): Buffer {
  const slots = slotsOf(member);
  const extensions = Math.max(0, Math.ceil((slots.length / 2 - HEADER_SLOTS.count) / EXTENSION_SLOTS.count));
  const blocks = Buffer.alloc((1 + extensions) * TAR_BLOCK);
  new Header({
    path: member.path,
    type,
    size: storedSizeOf(member),
    mode: PRIVATE_FILE,
    uid: 0,
    gid: 0,
    mtime: new Date(0),
  }).encode(blocks);
  blocks.write("ustar  \0", MAGIC_AT, "latin1");

  if (slots.length > 0) writeNumber(blocks, REAL_SIZE_AT, member.size);
  for (let block = 0, next = 0; next < slots.length; block++) {
    const { at, count } = block === 0 ? HEADER_SLOTS : EXTENSION_SLOTS;
    const start = block * TAR_BLOCK + at;
    slots
      .subarray(next, (next += count * 2))
      .forEach((value, index) => writeNumber(blocks, start + index * NUMBER_BYTES, value));
    if (next < slots.length) blocks[start + count * 2 * NUMBER_BYTES] = 1;
  }

  const header = blocks.subarray(0, TAR_BLOCK).fill(" ", CHECKSUM_AT, CHECKSUM_AT + 8);
  const checksum = header.reduce((sum, byte) => sum + byte, 0);
  header.write(`${checksum.toString(8).padStart(6, "0")}\0`, CHECKSUM_AT, "latin1");
  return blocks;
}
