import { isUtf8 } from "node:buffer";

/** A backslash that would otherwise read as the start of one of the escapes below. */
const AMBIGUOUS = /\\(?=x(?:[89a-f][0-9a-f]|5c))/g;

/**
 * A file name as text. Linux allows any bytes, so in a name that is not UTF-8 each byte above 127 becomes `\xNN`.
 * No two names give the same text.
 */
export function decodeName(bytes: Buffer, start = 0, end = bytes.length): string {
  const text = bytes.toString("utf8", start, end);
  if (!text.includes("\ufffd") || isUtf8(bytes.subarray(start, end))) return escapeBackslashes(text);
  return escapeBackslashes(bytes.toString("latin1", start, end)).replace(
    /[\x80-\xff]/g,
    (byte) => `\\x${byte.charCodeAt(0).toString(16)}`,
  );
}

/** A symlink's target, with each name in it decoded on its own so that it matches the directory's. */
export function decodePath(bytes: Buffer): string {
  return bytes
    .toString("latin1")
    .split("/")
    .map((name) => decodeName(Buffer.from(name, "latin1")))
    .join("/");
}

/** The bytes of a name or a path that was decoded here. */
export function encodePath(path: string): Buffer {
  if (!path.includes("\\")) return Buffer.from(path);
  const parts = path.split(/\\x([89a-f][0-9a-f]|5c)/);
  return Buffer.concat(parts.map((part, index) => Buffer.from(part, index % 2 ? "hex" : "utf8")));
}

/** Whether a directory may hold this name. Any other could lead a path somewhere else. */
export function isValidName(name: string): boolean {
  return name !== "" && !name.includes("/") && !name.includes("\0");
}

export function childPath(parent: string, name: string): string {
  return parent === "/" ? `/${name}` : `${parent}/${name}`;
}

function escapeBackslashes(text: string): string {
  return text.includes("\\") ? text.replace(AMBIGUOUS, "\\x5c") : text;
}
