import * as v from "valibot";
import { UUID } from "../artifact/names.js";
import { orRefuse, validated } from "../json.js";
import { InvalidWorkspaceError } from "./errors.js";
import { Text } from "../profile/spec/schema.js";
import type { Checkout, WorkspaceRecord, WorkspaceRepo } from "./types.js";

const MAX_REPOS = 32;
const MAX_SCRIPT_BYTES = 64 * 1024;
const SEGMENT = String.raw`(?!\.\.?(?:/|$))[\w.-]+`;

const Trimmed = v.pipe(Text, v.maxLength(2048), v.trim());
const blankAsNull = (text: string): string | null => (text.trim() ? text : null);

const Ref = v.nullish(
  v.pipe(
    Trimmed,
    v.regex(
      /^(?![-+/.])(?!.*(?:\.\.|@\{|[/.]$))[^\s\p{Cc}~^:?*[\\]*$/u,
      "expected a branch, a tag or a full commit id",
    ),
    v.transform((ref) => (isCommit(ref) ? ref.toLowerCase() : blankAsNull(ref))),
  ),
  null,
);

function hosted(form: string, expected: string): v.GenericSchema<string> {
  return v.pipe(
    Trimmed,
    v.transform((repo) => repo.replace(/\.git$/, "")),
    v.regex(new RegExp(`^${form}$`), `expected ${expected}; a URL needs the provider "git"`),
  );
}

// No message repeats the URL, which may hold a secret.
const GitUrl = v.pipe(
  Trimmed,
  v.regex(
    /^(?:\/|file:\/\/\/|(?:https?|ssh|git):\/\/[^\s/-][^\s/]*\/|(?:\w[\w.-]*@)?\w[\w.-]*:(?!:|\/\/))\P{Cc}+$/u,
    "expected an https, http, ssh, git or file URL, user@host:path, or an absolute path",
  ),
  v.check(
    (url) => !/^(?:https?|git):\/\/(?:[^/]*@|.*[?#])|^ssh:\/\/[^/]*(?::|%3a)[^/]*@|^[^/@]*:[^/]*@/i.test(url),
    "a URL cannot hold a user name, a password or a query; leave credentials to git's credential helper",
  ),
  v.check(
    (url) => /^(?!\.\.?$|\.git$)[\p{L}\p{N}\p{M}_. %+~-]{1,200}$/u.test(folderName(url)),
    "it has to end in the repository's name",
  ),
);

// `checkoutPath` is derived, and allowed so that a record's repos can be given back as they are.
const common = { ref: Ref, checkoutPath: v.optional(v.string()) };
const Repo = v.pipe(
  v.looseObject({ provider: v.pipe(v.string(), v.trim(), v.toLowerCase()) }),
  v.variant("provider", [
    v.strictObject({ provider: v.literal("github"), repo: hosted(`${SEGMENT}/${SEGMENT}`, "owner/name"), ...common }),
    v.strictObject({
      provider: v.literal("gitlab"),
      repo: hosted(`${SEGMENT}(?:/${SEGMENT})+`, "group/name"),
      ...common,
    }),
    v.strictObject({ provider: v.literal("git"), repo: GitUrl, ...common }),
  ]),
  v.transform(({ provider, repo, ref }) => ({ provider, repo, ref, checkoutPath: `repos/${folderName(repo)}` })),
);

const RecipeSchema = v.strictObject({
  name: v.pipe(
    Trimmed,
    v.toLowerCase(),
    v.regex(/^[a-z][a-z0-9_-]{0,63}$/, "expected a letter, then up to 63 letters, digits, hyphens and underscores"),
    v.check((name) => !UUID.test(name), "a name cannot have the form of an id"),
  ),
  repos: v.pipe(
    v.array(v.unknown()),
    v.minLength(1, "a Workspace needs at least one repository"),
    v.maxLength(MAX_REPOS, `a Workspace holds at most ${MAX_REPOS} repositories`),
    v.array(Repo),
    v.check(
      (repos) => !sharedPath(repos),
      ({ input }) => `two repositories would be checked out in ${sharedPath(input)}`,
    ),
  ),
  setupScript: v.nullish(
    v.pipe(
      Text,
      // bash would take a byte-order mark or a carriage return as part of a command.
      v.transform((script) => script.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n")),
      v.maxBytes(MAX_SCRIPT_BYTES, "a script is at most 64 KiB"),
      v.transform(blankAsNull),
    ),
    null,
  ),
});

export type CheckedRecipe = Pick<WorkspaceRecord, "name" | "repos" | "setupScript">;

export function checkRecipe(recipe: unknown): CheckedRecipe {
  return orRefuse(
    () => validated(RecipeSchema, recipe),
    (detail) => {
      const issue = v.safeParse(RecipeSchema, recipe, { abortEarly: true }).issues?.[0] as v.GenericIssue;
      const ofKey = issue.input === undefined ? "it is missing" : "a recipe has no such field";
      const reason = issue.path?.at(-1)?.origin === "key" ? ofKey : issue.message.slice(0, 300);
      return new InvalidWorkspaceError(v.getDotPath(issue), reason, detail);
    },
  );
}

export function cloneUrl({ provider, repo }: WorkspaceRepo): string {
  return provider === "git" ? repo : `https://${provider}.com/${repo}.git`;
}

export function isCommit(ref: string | null): boolean {
  return /^[0-9a-f]{40}$/i.test(ref ?? "");
}

function folderName(repo: string): string {
  return /[^/:]*$/.exec(repo.replace(/\/*(?:\.git)?\/*$/, ""))?.[0] ?? "";
}

function sharedPath(repos: readonly Checkout[]): string | undefined {
  const paths = repos.map((repo) => repo.checkoutPath.toLowerCase());
  return paths.find((path, index) => paths.indexOf(path) !== index);
}
