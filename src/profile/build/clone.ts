import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { hasCode } from "../../errors.js";
import { cloneUrl, isCommit } from "../workspace/recipe.js";
import type { Checkout } from "../workspace/types.js";
import { lineSplitter, type Step, StepProblem } from "./log.js";

/** These keep the user's habits out of the checkout. Their credentials, proxies and URL rewriting still apply. */
const SETTINGS = [
  "core.hooksPath=/dev/null",
  "core.fsmonitor=false",
  "core.autocrlf=false",
  "core.eol=lf",
  "core.splitIndex=false",
  "core.untrackedCache=false",
  "core.logAllRefUpdates=false",
  "maintenance.auto=false",
].flatMap((setting) => ["-c", setting]);

/** Set while a git hook runs. They would point the commands below at the user's own repository. */
const REPOSITORY_VARIABLE = /^GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES)$/;

// A helper or a filter can leave a credential anywhere in .git, so only what git needs is kept.
const KEPT_FILE = /^(HEAD|config|index|objects|packed-refs|refs|reftable|shallow)$/;
const KEPT_SETTING =
  /^(core\.(repositoryformatversion|filemode|bare)|extensions\.\w+|remote\.origin\.fetch|branch\..+)$/;

/** Checks out one commit with the user's own git, in a folder that holds no credential. Gives the commit's id. */
export async function clone(repo: Checkout, folder: string, step: Step): Promise<string> {
  const git = (...args: string[]): Promise<string> => runGit(args, folder, step);
  const url = cloneUrl(repo);
  await mkdir(folder, { recursive: true });
  if (repo.ref && isCommit(repo.ref)) {
    await git("init", "--quiet", "--template=", "--initial-branch=main");
    await git("remote", "add", "origin", url);
    await git("fetch", "--depth=1", "--no-recurse-submodules", "origin", repo.ref);
    await git("checkout", "--quiet", "--detach", repo.ref);
  } else {
    const branch = repo.ref ? [`--branch=${repo.ref}`] : [];
    const quiet = ["-c", "advice.detachedHead=false"];
    await git(
      ...quiet,
      "clone",
      "--depth=1",
      "--no-local",
      "--template=",
      "--origin=origin",
      ...branch,
      "--",
      url,
      ".",
    );
  }

  for (const key of new Set((await git("config", "--local", "--list", "--name-only")).split("\n"))) {
    if (!KEPT_SETTING.test(key)) await git("config", "--local", "--unset-all", key);
  }
  await git("config", "--local", "remote.origin.url", url);
  for (const name of await readdir(join(folder, ".git"))) {
    if (!KEPT_FILE.test(name)) await rm(join(folder, ".git", name), { recursive: true });
  }
  // An empty repository has no commit.
  return (await git("rev-list", "--max-count=1", "--ignore-missing", "HEAD")) || "none";
}

async function runGit(args: string[], cwd: string, step: Step): Promise<string> {
  const inherited = Object.entries(process.env).filter(([name]) => !REPOSITORY_VARIABLE.test(name));
  const child = spawn("git", [...SETTINGS, ...args], {
    cwd,
    env: { ...Object.fromEntries(inherited), GIT_TERMINAL_PROMPT: "0" },
    stdio: ["ignore", "pipe", "pipe"],
    signal: step.signal,
  });
  const relayErrors = async (): Promise<void> => {
    const split = lineSplitter();
    for await (const chunk of child.stderr) await step.say(split(chunk as Buffer).map(withoutCredentials));
    await step.say(split().map(withoutCredentials));
  };
  try {
    const [[status, signal], output] = await Promise.all([once(child, "close"), text(child.stdout), relayErrors()]);
    if (status !== 0) throw new StepProblem(`failed: git ended with ${signal ?? `status ${status}`}`);
    return output.trim();
  } catch (error) {
    throw hasCode(error, "ENOENT") ? new StepProblem("needs git, which is not on this machine's PATH") : error;
  } finally {
    // A transport helper that outlives git would hold the pipes open.
    child.stdout.destroy();
    child.stderr.destroy();
  }
}

/** The user's `insteadOf` can put a token into a URL that git then prints. */
function withoutCredentials(line: string): string {
  return line.replace(/:\/\/[^\s/]*@/g, "://");
}
