import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import pidtree from "pidtree";
import { untilAborted } from "../../abort.js";
import { hasCode } from "../../errors.js";
import { lineSplitter, type Step, StepProblem } from "./log.js";

/** These win over the user's settings and the repository's, so that every host makes the same checkout. */
const SETTINGS = [
  "advice.detachedHead=false",
  "clone.rejectShallow=false",
  "core.attributesFile=/dev/null",
  "core.autocrlf=false",
  "core.eol=lf",
  "core.fsmonitor=false",
  "core.hooksPath=/dev/null",
  "core.logAllRefUpdates=false",
  "core.symlinks=true",
  "init.defaultBranch=main",
  "lfs.fetchexclude=",
  "lfs.fetchinclude=",
  "lfs.fetchrecentalways=false",
  "lfs.skipdownloaderrors=false",
  "lfs.storage=lfs",
  "maintenance.auto=false",
].flatMap((setting) => ["-c", setting]);

const VARIABLES = {
  GIT_ATTR_NOSYSTEM: "1",
  GIT_DEFAULT_HASH: "sha1",
  // An older git in the guest refuses any other.
  GIT_DEFAULT_REF_FORMAT: "files",
  GIT_TERMINAL_PROMPT: "0",
};

/** Which of the user's variables are dropped, and what is set. */
const SCOPES = {
  /** Has the user's credentials, proxies and URL rewriting. A git hook's variables would point at their own repository. */
  remote: [/^GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES)$/, {}],
  /** Has nothing of the user's, whose filters and attributes would change the files. */
  local: [/^GIT_(?!EXEC_PATH$)/, { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" }],
} as const;

/** Each runs the host's git and gives its output. */
export type Git = Record<keyof typeof SCOPES, (...args: string[]) => Promise<string>>;

export function gitIn(folder: string, step: Step): Git {
  return {
    remote: (...args) => run("remote", args, folder, step),
    local: (...args) => run("local", args, folder, step),
  };
}

async function run(scope: keyof Git, args: string[], cwd: string, step: Step): Promise<string> {
  step.signal.throwIfAborted();
  const [dropped, added] = SCOPES[scope];
  const inherited = Object.entries(process.env).filter(([name]) => !dropped.test(name));
  const child = spawn("git", [...SETTINGS, ...args], {
    cwd,
    env: { ...Object.fromEntries(inherited), ...VARIABLES, ...added },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const relayErrors = async (): Promise<void> => {
    const split = lineSplitter();
    for await (const chunk of child.stderr) await step.say(split(chunk as Buffer).map(withoutCredentials));
    await step.say(split().map(withoutCredentials));
  };
  try {
    const [[status, signal], output] = await untilAborted(
      Promise.all([once(child, "close"), text(child.stdout), relayErrors()]),
      step.signal,
    );
    if (status !== 0) throw new StepProblem(`failed: git ended with ${signal ?? `status ${status}`}`);
    return output.trim();
  } catch (error) {
    throw hasCode(error, "ENOENT") ? new StepProblem("needs git, which is not on this machine's PATH") : error;
  } finally {
    if (step.signal.aborted) await endWithHelpers(child);
    child.stdout.destroy();
    child.stderr.destroy();
  }
}

/** git passes no signal on. A process group would reach its helpers too, but take from ssh the terminal that it asks on. */
async function endWithHelpers(git: ChildProcess): Promise<void> {
  const running = git.exitCode === null && git.signalCode === null;
  const helpers = git.pid && running ? await pidtree(git.pid).catch(() => []) : [];
  git.kill();
  for (const pid of helpers) {
    try {
      process.kill(pid);
    } catch {
      // It has ended.
    }
  }
}

/** The user's `insteadOf` can put a token into a URL that git then prints. */
function withoutCredentials(line: string): string {
  return line.replace(/:\/\/[^\s/]*@/g, "://");
}
