import { sortedBy } from "../../artifact/canonical.js";
import { ConfigError } from "../../errors.js";
import type { CheckedDeclarations, CheckedProfile } from "./schema.js";
import { durationMs } from "./settings.js";
import type { PostinstallCommand, PullPolicy } from "../types.js";

export interface InputFile {
  readonly source: string;
  readonly path: string;
  readonly executable: boolean;
  readonly sha256: string;
}

/** One set of declarations, with its files read. */
export interface Part extends Omit<CheckedDeclarations, "files"> {
  readonly name: string;
  readonly files: readonly InputFile[];
}

/** A profile merged with its baseline and plugins. Defaults are filled in, and whatever is a set is sorted. */
export interface Plan {
  /** The real path of its file. */
  readonly file: string | null;
  readonly name: string | null;
  readonly image: string;
  readonly pullPolicy: PullPolicy;
  readonly network: boolean;
  readonly diskMiB: number;
  readonly stepTimeoutMs: number;
  readonly env: readonly { readonly name: string; readonly value: string }[];
  readonly files: readonly InputFile[];
  readonly system: readonly string[];
  readonly downloads: readonly { readonly url: string; readonly sha256: string }[];
  readonly npm: readonly { readonly package: string; readonly version: string }[];
  readonly postinstall: readonly Required<PostinstallCommand>[];
}

export function merge(profile: CheckedProfile, file: string | null, baseline: Part | null, others: Part[]): Plan {
  const parts = baseline ? [baseline, ...others] : others;

  /** One item for each key, in the keys' order. Items of one key have to agree on `value`. */
  function collect<Item>(
    itemsOf: (part: Part) => readonly Item[],
    key: (item: Item) => string,
    value: (item: Item) => string = key,
  ): Item[] {
    const found = new Map<string, { item: Item; part: Part }>();
    for (const part of parts) {
      for (const item of itemsOf(part)) {
        const first = found.get(key(item)) ?? { item, part };
        if (value(first.item) !== value(item)) {
          throw new ConfigError(
            `${key(item)} is ${value(first.item)} in ${first.part.name} and ${value(item)} in ${part.name}`,
            "Declare it once, or make the two agree.",
          );
        }
        found.set(key(item), first);
      }
    }
    return sortedBy(
      [...found.values()].map(({ item }) => item),
      key,
    );
  }

  return {
    file,
    name: profile.name ?? null,
    image: profile.image,
    pullPolicy: profile.pullPolicy,
    network: profile.network,
    diskMiB: profile.diskMiB,
    stepTimeoutMs: durationMs(profile.stepTimeout),
    env: collect(
      (part) => Object.entries(part.env).map(([name, value]) => ({ name, value })),
      ({ name }) => `The variable ${name}`,
      ({ value }) => JSON.stringify(value),
    ),
    files: collect(
      (part) => part.files,
      ({ path }) => `The file ${path}`,
      ({ sha256, executable }) => `${executable ? "executable " : ""}sha256:${sha256}`,
    ),
    system: collect(
      (part) => part.dependencies.flatMap((item) => (item.type === "system" && "package" in item ? item.package : [])),
      (name) => name,
    ),
    downloads: collect(
      (part) => part.dependencies.filter((item) => "url" in item),
      ({ sha256 }) => sha256,
    ),
    npm: collect(
      (part) => part.dependencies.filter((item) => item.type === "npm"),
      (item) => `The npm package ${item.package}`,
      ({ version }) => JSON.stringify(version),
    ),
    postinstall: parts.flatMap((part) =>
      part.postinstall.map((command) => ({ ...command, pinned: command.pinned ?? part === baseline })),
    ),
  };
}

/** Whether the plain image is all that it asks for. */
export function isEmpty(plan: Plan): boolean {
  return [plan.files, plan.system, plan.downloads, plan.npm, plan.postinstall].every((list) => list.length === 0);
}
