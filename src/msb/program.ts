// Finds the user's own `msb`. Nearly every command of a newer one migrates the home, and so locks the older one out.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import * as v from "valibot";
import { hasCode } from "../errors.js";
import { parseJson, validated } from "../json.js";
import { queryMsb } from "./database.js";
import type { Home } from "./home.js";
import { packageEntry } from "./runtime.js";
import { RuntimeMissingError } from "./runtime-errors.js";

const ANSWER_MS = 60_000;
const Baseline = v.object({ msb_version: v.string(), migrations: v.array(v.string()) });

export interface Program {
  readonly path: string;
  readonly version: string;
}

/** The first `msb` whose migrations are exactly those of the home. A home that msb has never opened takes any. */
export async function findProgram(home: Home): Promise<Program> {
  const applied = appliedMigrations(home);
  const refused: string[] = [];
  for (const path of candidates(home)) {
    const baseline = await baselineOf(path).catch((error: Error) => {
      const why = hasCode(error, "ENOENT") ? "was not found" : "did not say which version it is";
      refused.push(`${path} ${why}`);
    });
    if (!baseline) continue;
    const { msb_version: version, migrations } = baseline;
    if (applied.some((name) => !migrations.includes(name))) refused.push(`${path} (${version}) is too old for it`);
    else if (applied.length > 0 && applied.length < migrations.length)
      refused.push(`${path} (${version}) would migrate it`);
    else return { path, version };
  }
  if (refused.length === 0) {
    throw new RuntimeMissingError("Building needs msb, which was not found", "Install microsandbox, or set MSB_PATH.");
  }
  throw new RuntimeMissingError(
    `No msb here can build in ${home.root}: ${refused.join("; ")}`,
    "Set MSB_PATH to the msb that you use with this home. To upgrade the home, run `msb list` with the newer msb.",
  );
}

/** `MSB_PATH` is an order, so nothing stands in for it. */
function candidates(home: Home): string[] {
  const { MSB_PATH, PATH = "" } = process.env;
  if (MSB_PATH) return [resolve(MSB_PATH)];
  // A relative entry of PATH would run a file from whatever folder is current.
  const onPath = PATH.split(delimiter).filter((folder) => folder.startsWith("/"));
  const folders = [...packagedFolder(), join(home.root, "bin"), ...onPath];
  return [...new Set(folders.map((folder) => join(folder, "msb")))].filter((path) => existsSync(path));
}

function packagedFolder(): string[] {
  const { platform, arch } = process;
  const name = `@superradcompany/microsandbox-${platform}-${arch}${platform === "linux" ? "-gnu" : ""}`;
  try {
    return [join(dirname(createRequire(packageEntry()).resolve(`${name}/package.json`)), "bin")];
  } catch {
    return [];
  }
}

/** This is how releases of msb ask each other before a downgrade. Like `--version`, it opens no home. */
async function baselineOf(path: string): Promise<v.InferOutput<typeof Baseline>> {
  const options = { encoding: "buffer", timeout: ANSWER_MS } as const;
  const { stdout } = await promisify(execFile)(path, ["__schema-baseline", "--json"], options);
  return validated(Baseline, parseJson(stdout));
}

function appliedMigrations(home: Home): string[] {
  const names = queryMsb(home, (database) => {
    if (!database.prepare("SELECT 1 FROM sqlite_master WHERE name = 'seaql_migrations'").get()) return [];
    return database.prepare("SELECT version FROM seaql_migrations").pluck().all() as string[];
  });
  return names ?? [];
}
