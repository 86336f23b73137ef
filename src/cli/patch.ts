import { FILE_HEADERS_ONLY, formatPatch } from "diff";
import type { FileChange, FileEntry } from "../sdk/index.js";
import { printable } from "../text.js";

const NOT_SHOWN = {
  binary: "binary",
  too_large: "too large or too different to show",
  unavailable: "its content is in the image",
};

/** A unified diff that `patch -p1` applies. A change that has no lines to show becomes a comment, which it passes over. */
export function patchText({ path, before, after, patch }: FileChange, summary: string): string {
  if (patch?.kind !== "text") return `# ${printable(summary)}${patch ? ` (${NOT_SHOWN[patch.kind]})` : ""}\n`;
  const attributes = before && after && attributesOf(before) !== attributesOf(after);
  const remark = attributes ? ` (${attributesOf(before)} -> ${attributesOf(after)})` : "";
  const comment = `# ${printable(summary)}${remark}\n`;
  if (patch.hunks.length === 0) return comment;
  const nameOf = (side: string, entry: FileEntry | null): string =>
    entry?.type === "file" ? side + path : "/dev/null";
  const file = {
    oldFileName: nameOf("a", before),
    newFileName: nameOf("b", after),
    // Without a tab and something after it, `patch` would end the name at its first space.
    oldHeader: path.includes(" ") ? "(before)" : undefined,
    newHeader: path.includes(" ") ? "(after)" : undefined,
    hunks: patch.hunks.map((hunk) => ({ ...hunk, lines: [...hunk.lines] })),
  };
  return (attributes ? comment : "") + formatPatch(file, FILE_HEADERS_ONLY).replace(/^[^\n]*\n[^\n]*/, withBytes);
}

/** A path shows a byte that is not UTF-8 as `\xNN`, which the library has quoted. `patch` takes it in octal. */
function withBytes(headers: string): string {
  return headers.replace(/\\\\x([89a-f][0-9a-f]|5c)/g, (_, hex: string) => `\\${Number.parseInt(hex, 16).toString(8)}`);
}

function attributesOf({ type, mode, uid, gid }: FileEntry): string {
  return `${type} ${mode.toString(8).padStart(4, "0")} ${uid}:${gid}`;
}
