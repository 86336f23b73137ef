import { readFile } from "node:fs/promises";
import type * as v from "valibot";
import { hasCode } from "../../errors.js";
import { parseVersioned } from "../../json.js";
import { StateError } from "../errors.js";

const VERSION = 1;

/** Null only if there is no such file. */
export async function readState<Value>(file: string, schema: v.GenericSchema<unknown, Value>): Promise<Value | null> {
  try {
    return parseVersioned(schema, await readFile(file), VERSION, file);
  } catch (error) {
    if (hasCode(error, "ENOENT")) return null;
    if (!(error instanceof SyntaxError)) throw error;
    throw new StateError(`${file} is damaged: ${error.message}`, "Delete that file. No snapshot is lost with it.");
  }
}

export async function writeState(file: string, value: object): Promise<void> {
  const { replaceFile } = await import("../../os/staging.js");
  await replaceFile(file, JSON.stringify({ version: VERSION, ...value }));
}
