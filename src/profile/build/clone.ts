import { lstat, mkdir, readdir, rm } from "node:fs/promises";
import { join, posix } from "node:path";
import { cloneUrl, isCommit } from "../../workspace/recipe.js";
import type { Checkout } from "../../workspace/types.js";
import { type Git, gitIn } from "./git.js";
import { type Step, StepProblem } from "./log.js";

// A credential helper can leave a secret anywhere in .git, so only what git needs is kept.
const KEPT_FILE = /^(HEAD|config|index|objects|packed-refs|refs|shallow)$/;
const KEPT_SETTING =
  /^(core\.(repositoryformatversion|filemode|bare)|extensions\.objectformat|remote\.origin\.fetch|branch\..+\.(remote|merge))$/;

const LFS_FILTER = ["-c", "filter.lfs.process=git-lfs filter-process", "-c", "filter.lfs.required=true"];
const SHA256_ID_LENGTH = 64;

/** Checks out one commit, the same on every host, in a folder that holds no credential. Gives the commit's id. */
export async function clone(repo: Checkout, folder: string, step: Step): Promise<string> {
  const git = gitIn(folder, step);
  await mkdir(folder, { recursive: true });
  await fetchCommit(repo, git);
  const commit = await git.local("rev-list", "--max-count=1", "--ignore-missing", "HEAD");
  // An empty repository has none.
  if (commit) await checkOut(git, folder);

  for (const key of new Set((await git.local("config", "--local", "--list", "--name-only")).split("\n"))) {
    if (!KEPT_SETTING.test(key)) await git.local("config", "--local", "--unset-all", key);
  }
  await git.local("config", "--local", "remote.origin.url", cloneUrl(repo));
  for (const name of await readdir(join(folder, ".git"))) {
    if (!KEPT_FILE.test(name)) await rm(join(folder, ".git", name), { recursive: true });
  }
  return commit || "none";
}

/** Leaves HEAD at the wanted commit, and writes no file of it. */
async function fetchCommit(repo: Checkout, git: Git): Promise<void> {
  const { ref } = repo;
  if (ref && isCommit(ref)) {
    const format = ref.length === SHA256_ID_LENGTH ? "sha256" : "sha1";
    await git.local("init", "--quiet", "--template=", `--object-format=${format}`);
    await git.local("remote", "add", "origin", cloneUrl(repo));
    await git.remote("fetch", "--depth=1", "--no-recurse-submodules", "origin", ref);
    await git.local("update-ref", "--no-deref", "HEAD", `${ref}^{commit}`);
  } else {
    const options = ["--depth=1", "--no-local", "--no-checkout", "--template=", "--origin=origin"];
    await git.remote("clone", ...options, ...(ref ? [`--branch=${ref}`] : []), "--", cloneUrl(repo), ".");
  }
}

async function checkOut(git: Git, folder: string): Promise<void> {
  const paths = async (...patterns: string[]): Promise<string[]> =>
    (await git.local("ls-files", "-z", "--", ...patterns)).split("\0").filter(Boolean);
  await git.local("read-tree", "HEAD");
  const [large] = await paths(":(attr:filter=lfs)");
  if (large !== undefined) await fetchLargeFiles(git, large);
  await git.local(...LFS_FILTER, "checkout-index", "--all", "--force", "--index");
  await checkDistinct(folder, await paths());
}

async function fetchLargeFiles(git: Git, example: string): Promise<void> {
  const failsAs =
    (problem: string) =>
    (error: unknown): never => {
      throw error instanceof StepProblem ? new StepProblem(problem) : error;
    };
  await git
    .local("lfs", "version")
    .catch(failsAs(`needs git-lfs on this machine, since the repository keeps ${example} in Git LFS`));
  await git.remote("lfs", "fetch", "origin", "HEAD").catch(failsAs("could not fetch the repository's Git LFS content"));
}

/** A filesystem that ignores case, as a Mac's does, keeps one file for two such paths, and git calls that a success. */
export async function checkDistinct(folder: string, files: readonly string[]): Promise<void> {
  const spellings = new Map<string, string>();
  for (const file of files) {
    for (let path = file; path !== "."; path = posix.dirname(path)) {
      const folded = path.normalize().toLowerCase();
      const twin = spellings.get(folded);
      if (twin === path) break;
      spellings.set(folded, path);
      if (twin === undefined) continue;
      const [one, other] = await Promise.all([twin, path].map((name) => lstat(join(folder, name), { bigint: true })));
      if (one?.ino === other?.ino)
        throw new StepProblem(`cannot tell ${twin} from ${path}: put MSB_HOME on a case-sensitive filesystem`);
    }
  }
}
