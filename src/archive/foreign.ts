// Sound files and tar forms that we do not read. Each is named, so that nobody takes it for a damaged archive.
import { UnsupportedError } from "../errors.js";

const DECRYPT = "Decrypt it first: `msbsnap load -` reads from a pipe.";
const DECOMPRESS = "Decompress it first: `msbsnap load -` reads from a pipe.";
const EXTRACT = "Extract it first, and name the archive or the folder that it holds.";

/** Each pattern is over the hex of a file's first bytes. */
const FORMS: ReadonlyArray<readonly [pattern: string, form: string, hint: string]> = [
  [`${hex("age-encryption.org/")}|${hex("-----BEGIN AGE ENCRYPTED FILE")}`, "encrypted with age", DECRYPT],
  // The packet that holds a session key, in its old and new framings, and then its version.
  [
    `${hex("-----BEGIN PGP MESSAGE")}|(84..|85....|c1..|c1[cd]...)0[36]|(8c|c3)..0[456]`,
    "encrypted with OpenPGP (gpg)",
    DECRYPT,
  ],
  [`${hex("Salted__")}|${hex("U2FsdGVkX1")}`, "encrypted with openssl", DECRYPT],
  ["fd377a585a00", "compressed with xz", DECOMPRESS],
  ["425a683[1-9](314159265359|177245385090)", "compressed with bzip2", DECOMPRESS],
  ["04224d18", "compressed with lz4", DECOMPRESS],
  [`${hex("LZIP")}01`, "compressed with lzip", DECOMPRESS],
  ["28b52ffd|1f8b08", "compressed twice", DECOMPRESS],
  ["504b0304", "a zip file", EXTRACT],
  ["377abcaf271c", "a 7z file", EXTRACT],
  ["526172211a07", "a RAR file", EXTRACT],
  ["514649fb", "a qcow2 disk", "Make a snapshot of it with `msbsnap create --from-disk`."],
  [hex("version https://git-lfs"), "a Git LFS pointer", "Fetch its content with `git lfs pull`."],
  [
    ["<!DOCTYPE html", "<!doctype html", "<html", "<?xml"].map(hex).join("|"),
    "an HTML or XML page",
    "Check the download that made it.",
  ],
];

/** By a tar header's type flag. */
const TAR_FORMS: Readonly<Record<string, string>> = {
  D: "GNU tar's incremental format",
  M: "several volumes",
  N: "GNU tar's old list of long names",
  V: "a volume label",
  A: "Solaris access control lists",
  E: "Solaris extended attributes",
  X: "Solaris extended headers",
  I: "star's members without content",
};

/** For the start of a file that has no tar header there. */
export function refuseForeignFile(start: Buffer): void {
  const text = start.toString("hex", 0, 32);
  const [, form, hint] = FORMS.find(([pattern]) => new RegExp(`^(${pattern})`).test(text)) ?? [];
  if (form && hint) throw new UnsupportedError(`The archive is ${form}, which msbsnap does not read`, hint);
}

export function refuseForeignType(flag: string): void {
  const form = TAR_FORMS[flag];
  if (form) throw foreignTar(form);
}

export function foreignTar(form: string): UnsupportedError {
  return new UnsupportedError(
    `The archive is a tar with ${form}, which msbsnap does not read`,
    "Extract it with the tar that wrote it, and pack it again with `tar -Scf`.",
  );
}

function hex(text: string): string {
  return Buffer.from(text).toString("hex");
}
