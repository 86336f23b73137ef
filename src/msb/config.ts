import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import * as v from "valibot";
import { statOf } from "../os/stamp.js";
import { ConfigError, hasCode } from "../errors.js";
import { parseJson, validated } from "../json.js";

/** An administrator's settings, which msb 0.7.3 and later put above the user's. */
const MANAGED_FILE = `${process.platform === "darwin" ? "/Library/Application Support" : "/etc"}/microsandbox/managed.json`;

/** The parts of msb's settings that concern snapshots. Every path is absolute. */
export interface Config {
  readonly home?: string | null;
  readonly paths?: Partial<Record<"snapshots" | "sandboxes" | "cache", string | null>> | null;
  readonly active_profile?: string | null;
  /** Checked only when one is chosen. */
  readonly profiles?: Record<string, unknown> | null;
  readonly allowed_backends?: readonly string[] | null;
  /** The administrator's `active_profile`, which also wins over the environment. */
  readonly managedProfile?: string | null;
}

/** A key that the administrator set to null clears the user's. */
export function readConfig(file: string, managedFile: string = MANAGED_FILE): Config {
  const user = readSettings(file, false);
  const managed = readSettings(managedFile, true);
  return {
    ...user,
    ...managed,
    paths: { ...user.paths, ...managed.paths },
    profiles: { ...user.profiles, ...managed.profiles },
    managedProfile: managed.active_profile,
  };
}

export function absolutePath(path: string, from = "."): string {
  return resolve(from, path.replace(/^~(?=\/|$)/, homedir));
}

function readSettings(file: string, managed: boolean): Config {
  try {
    if (!statOf(file)) return {};
    const path = v.nullish(
      v.pipe(
        v.string(),
        v.nonEmpty("a path cannot be empty"),
        v.transform((text) => absolutePath(text, dirname(file))),
      ),
    );
    const version = v.optional(v.literal(1, "this msbsnap reads only version 1"));
    const Settings = v.object({
      version,
      home: path,
      paths: v.nullish(v.object({ snapshots: path, sandboxes: path, cache: path })),
      active_profile: v.nullish(v.string()),
      allowed_backends: v.nullish(v.array(v.string())),
      profiles: v.nullish(v.record(v.string(), v.unknown())),
    });
    const json = parseJson(readFileSync(file));
    if (!managed) return validated(Settings, json);
    return validated(v.object({ version, overrides: v.optional(Settings, {}) }), json).overrides;
  } catch (error) {
    if (hasCode(error, "ENOENT")) return {};
    if (!(error instanceof SyntaxError)) throw error;
    const hint = managed ? "Ask this machine's administrator to correct it." : "Correct the file or move it away.";
    throw new ConfigError(`${file} is not valid: ${error.message}`, hint);
  }
}
