import { readFile } from "node:fs/promises";
import * as v from "valibot";
import { hasCode } from "../errors.js";
import { parseJson, validated } from "../json.js";
import { StateError } from "./errors.js";

const Versioned = v.looseObject({ version: v.literal(1) });

/** Null only if there is no such file. */
export async function readState<Value>(file: string, schema: v.GenericSchema<unknown, Value>): Promise<Value | null> {
  try {
    return validated(schema, validated(Versioned, parseJson(await readFile(file))));
  } catch (error) {
    if (hasCode(error, "ENOENT")) return null;
    if (!(error instanceof SyntaxError)) throw error;
    throw new StateError(
      `${file} is damaged, or is from a later msbsnap: ${error.message}`,
      "Upgrade msbsnap or delete that file. No snapshot is lost with it.",
    );
  }
}

export async function writeState(file: string, value: object): Promise<void> {
  const { replaceFile } = await import("../disk/staging.js");
  await replaceFile(file, JSON.stringify({ version: 1, ...value }));
}
