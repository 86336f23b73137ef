import { InvalidArgumentError } from "../errors.js";
import { SNAPSHOT_ID } from "./file-names.js";

const WINDOWS_DEVICE = /^(con|prn|aux|nul|com[1-9]|lpt[1-9])(\.|$)/i;

export const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

/** The start of a digest, if `reference` can be one. Without `sha256:`, fewer digits would too often match a mistyped name. */
export function digestPrefixOf(reference: string): string | null {
  const [, prefixed, bare] = /^(?:sha256:([0-9a-f]{1,64})|([0-9a-f]{7,64}))$/.exec(reference.toLowerCase()) ?? [];
  return prefixed || bare ? `sha256:${prefixed ?? bare}` : null;
}

/** New names are those that every msb and every common filesystem accepts. */
export function checkNewName(name: string): void {
  if (isNewName(name)) return;
  throw new InvalidArgumentError(
    `${JSON.stringify(name)} is not a valid snapshot name`,
    isPlain(name)
      ? "Choose one that is not a Windows device name or a snapshot id."
      : 'Use 1 to 128 ASCII letters, digits, ".", "_" and "-", starting with a letter or digit and not ending in ".".',
  );
}

export function isGroupName(name: string): boolean {
  return isNewName(name) && !/^sha(256|512)$/.test(name);
}

export function checkGroupName(name: string): void {
  checkNewName(name);
  if (!isGroupName(name))
    throw new InvalidArgumentError(`A group cannot be called ${name}, which begins a digest`, "Choose another name.");
}

function isPlain(name: string): boolean {
  return typeof name === "string" && /^[A-Za-z0-9][\w.-]{0,127}$/.test(name) && !name.endsWith(".");
}

function isNewName(name: string): boolean {
  return isPlain(name) && !WINDOWS_DEVICE.test(name) && !SNAPSHOT_ID.test(name);
}

/** Older names were freer. One is kept if it can be a folder and be typed back as a name. */
export function isUsableName(name: string): boolean {
  return (
    name !== "" && Buffer.byteLength(name) <= 255 && !isPath(name) && !/^sha256:|[\p{Cc}\p{Surrogate}]/u.test(name)
  );
}

export function isPath(reference: string): boolean {
  return /^[.~]|\//.test(reference);
}

export function checkGeneration(msb: string | undefined): void {
  if (msb === undefined || msb === "0.6" || msb === "0.7") return;
  throw new InvalidArgumentError(`${JSON.stringify(msb)} is not a generation of msb`, "Give 0.6 or 0.7.");
}
