import { createHash } from "node:crypto";
import { createReadStream, type Stats } from "node:fs";
import { readFile, realpath, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import type * as v from "valibot";
import { ConfigError, FileNotFoundError, hasCode, InvalidArgumentError, LimitExceededError } from "../../errors.js";
import { orRefuse, parseJson, validated } from "../../json.js";
import { type InputFile, merge, type Part, type Plan } from "./plan.js";
import { type CheckedDeclarations, DeclarationsSchema, ProfileSchema } from "./schema.js";
import type { ProfileSource } from "../types.js";

const MAX_DECLARATION_BYTES = 1024 * 1024;

/** Reads a profile and everything that it names. */
export async function loadProfile(source: ProfileSource): Promise<Plan> {
  const file = typeof source === "string" ? resolve(source) : null;
  const profile = file ? await readProfile(file) : checkedObject(source);
  const folder = file ? dirname(file) : process.cwd();

  const include = async (included: string | CheckedDeclarations, fallbackName: string): Promise<Part> => {
    if (typeof included !== "string") return partOf(included, fallbackName, folder);
    const path = resolve(folder, included);
    return partOf(await readDeclarations(path, DeclarationsSchema), included, dirname(path));
  };
  const baseline = profile.baseline ? await include(profile.baseline, "the baseline") : null;
  const others: Part[] = [];
  for (const [index, plugin] of profile.plugins.entries()) others.push(await include(plugin, `plugin ${index + 1}`));
  others.push(await include(profile, "the profile"));
  return merge(profile, file && (await realpath(file)), baseline, others);
}

function readProfile(file: string): Promise<v.InferOutput<typeof ProfileSchema>> {
  return readDeclarations(file, ProfileSchema).catch((error: unknown) => {
    if (!(error instanceof FileNotFoundError)) throw error;
    throw new FileNotFoundError(
      error.problem,
      'A profile is a JSON file that names the image to start from and what to install, such as {"image": "node:22"}. ' +
        "Create it, or name another: see docs/profiles.md.",
    );
  });
}

function checkedObject(profile: unknown): v.InferOutput<typeof ProfileSchema> {
  return orRefuse(
    () => validated(ProfileSchema, profile),
    (reason) => new InvalidArgumentError(`The profile is not valid: ${reason}`, "See docs/profiles.md."),
  );
}

async function readDeclarations<Schema extends v.GenericSchema>(
  file: string,
  schema: Schema,
): Promise<v.InferOutput<Schema>> {
  if ((await regularFile(file)).size > MAX_DECLARATION_BYTES) {
    throw new LimitExceededError(`${file} is larger than 1 MiB`, 'Move long scripts into "files".');
  }
  const bytes = await readFile(file);
  return orRefuse(
    () => validated(schema, parseJson(bytes)),
    (reason) => new ConfigError(`${file} is not valid: ${reason}`, "Correct the file: see docs/profiles.md."),
  );
}

async function partOf(declarations: CheckedDeclarations, fallbackName: string, folder: string): Promise<Part> {
  const files: InputFile[] = [];
  for (const { path, source } of declarations.files) files.push(await inputFile(resolve(folder, source), path));
  return { ...declarations, name: declarations.name ?? fallbackName, files };
}

async function inputFile(source: string, path: string): Promise<InputFile> {
  const executable = ((await regularFile(source)).mode & 0o100) !== 0;
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(source)) hash.update(chunk as Buffer);
  return { source, path, executable, sha256: hash.digest("hex") };
}

async function regularFile(path: string): Promise<Stats> {
  const stats = await stat(path).catch((error: unknown) => {
    if (!hasCode(error, "ENOENT", "ENOTDIR")) throw error;
    throw new FileNotFoundError(`There is no file ${path}`, "Create it, or name another: see docs/profiles.md.");
  });
  if (!stats.isFile()) throw new InvalidArgumentError(`${path} is not a regular file`, "Name a file.");
  return stats;
}
