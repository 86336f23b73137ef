import { readFileSync } from "node:fs";
import * as v from "valibot";
import { statOf } from "../os/stamp.js";
import { ConfigError, hasCode } from "../errors.js";
import { parseJson, validated } from "../json.js";

/** The parts of msb's `config.json` that concern snapshots. */
export interface Config {
  readonly home?: string | null;
  readonly paths?: Partial<Record<"snapshots" | "sandboxes" | "cache", string | null>> | null;
  readonly active_profile?: string | null;
  /** Checked only when one is chosen. */
  readonly profiles?: Record<string, unknown> | null;
}

const path = v.nullish(v.pipe(v.string(), v.nonEmpty("a path cannot be empty")));
const ConfigSchema = v.object({
  home: path,
  paths: v.nullish(v.object({ snapshots: path, sandboxes: path, cache: path })),
  active_profile: v.nullish(v.string()),
  profiles: v.nullish(v.record(v.string(), v.unknown())),
});

export function readConfig(file: string): Config {
  try {
    return statOf(file) ? validated(ConfigSchema, parseJson(readFileSync(file))) : {};
  } catch (error) {
    if (hasCode(error, "ENOENT")) return {};
    if (!(error instanceof SyntaxError)) throw error;
    throw new ConfigError(`${file} is not valid: ${error.message}`, "Correct the file or move it away.");
  }
}
