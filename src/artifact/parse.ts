import { LimitExceededError, SnapshotIntegrityError, UnsupportedError } from "../errors.js";
import { orRefuse, parseJson, UnknownKeyError } from "../json.js";
import { type Descriptor, MAX_DESCRIPTOR_BYTES, MAX_DISK_BYTES } from "./descriptor.js";
import { FORMATS } from "./formats/formats.js";

export const RESTORE_HINT = "Restore it from another copy.";

/** An operation reads one descriptor again at each step, to see that it is still the same. */
let latest: { bytes: Buffer; descriptor: Descriptor } | undefined;

/** Reads a descriptor of any generation. `where` names it in errors. */
export function parseDescriptor(bytes: Buffer, where: string): Descriptor {
  if (!latest?.bytes.equals(bytes)) latest = { descriptor: parseAnew(bytes, where), bytes };
  return latest.descriptor;
}

function parseAnew(bytes: Buffer, where: string): Descriptor {
  checkSmall(bytes.length, where);
  const descriptor = parsing(where, () => {
    const value = parseJson(bytes);
    if (typeof value !== "object" || value === null || !("schema" in value))
      throw new SyntaxError('missing key "schema"');
    try {
      for (const format of Object.values(FORMATS)) {
        const parsed = format.parse(value, () => new TextDecoder().decode(bytes));
        if (parsed) return parsed;
      }
    } catch (error) {
      throw error instanceof UnknownKeyError ? tooNew(`${where} has the ${error.message}`) : error;
    }
    if (
      !/^(microsandbox\.snapshot\/)?\d+$/.test(JSON.stringify(value.schema).replaceAll('"', "")) ||
      value.schema === "1"
    ) {
      throw new SyntaxError('"schema" is not that of a snapshot');
    }
    throw tooNew(`${where} has the unknown schema ${value.schema}`);
  });
  checkDiskSize(descriptor.diskSize ?? 0, `The disk of ${where}`);
  return descriptor;
}

function tooNew(problem: string): UnsupportedError {
  return new UnsupportedError(problem, "Use the msb that wrote it, or a newer msbsnap.");
}

/** Runs a parser over stored metadata, and reports what it rejects as damage. */
export function parsing<Value>(where: string, parse: () => Value): Value {
  return orRefuse(parse, (reason) => new SnapshotIntegrityError(`${where} is not valid: ${reason}`, RESTORE_HINT));
}

export function checkSmall(size: number, where: string): void {
  if (size > MAX_DESCRIPTOR_BYTES) {
    throw new LimitExceededError(
      `${where} is over the limit of 1 MiB`,
      "Keep large data out of labels and extensions.",
    );
  }
}

export function checkDiskSize(size: number, what: string): void {
  if (size > MAX_DISK_BYTES) throw new LimitExceededError(`${what} is over the limit of 64 TiB`, "Use a smaller disk.");
}
