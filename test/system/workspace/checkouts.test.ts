import {
  copyFileSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { checkDistinct, clone } from "../../../src/profile/build/clone.js";
import { commit, git, makeRepo, useGitConfig } from "../../support/git.js";
import { tempDir } from "../../support/home.js";
import { must } from "../../support/process.js";

beforeEach(() => useGitConfig(""));

async function checkOut(repo: string, ref: string | null = null) {
  const folder = join(tempDir(), "it");
  const step = { signal: new AbortController().signal, say: async () => {} };
  await clone({ provider: "git", repo, ref, checkoutPath: "repos/it" }, folder, step);
  return { folder, read: (path: string) => readFileSync(join(folder, path), "latin1") };
}

test.each(["branch", "commit"])("the checkout of a %s is the same whatever the host's settings", async (kind) => {
  const repo = makeRepo("it", { ".gitattributes": "secret filter=crypt\n", secret: "sealed\n", text: "$Id$\n" });
  symlinkSync("text", join(repo, "link"));
  const id = commit(repo, {});
  const survey = async () => {
    const { folder, read } = await checkOut(repo, kind === "commit" ? id : null);
    const files = ["secret", "text", ".git/config", ".git/HEAD"].map(read);
    const status = git(folder, "status", "--porcelain");
    return [
      files,
      readlinkSync(join(folder, "link")),
      read(".git/index").slice(0, 8),
      readdirSync(join(folder, ".git")),
      status,
    ];
  };
  const plain = await survey();
  expect(plain[0].slice(0, 2)).toEqual(["sealed\n", "$Id$\n"]);

  const attributes = join(tempDir(), "attributes");
  writeFileSync(attributes, "* ident eol=crlf\n");
  useGitConfig(`[core]\nsymlinks = false\nautocrlf = true\nsplitIndex = true\nattributesFile = ${attributes}
[filter "crypt"]\nsmudge = echo opened\n[index]\nversion = 4\n[branch]\nautoSetupRebase = always
[init]\ndefaultRefFormat = reftable\ndefaultObjectFormat = sha256\n`);
  const home = tempDir();
  copyFileSync(process.env.GIT_CONFIG_GLOBAL, join(home, ".gitconfig"));
  vi.stubEnv("HOME", home);
  vi.stubEnv("GIT_INDEX_VERSION", "4");
  vi.stubEnv("GIT_DEFAULT_HASH", "sha256");
  expect(await survey()).toEqual(plain);
});

test("paths that differ only in case are both checked out", async () => {
  const { read } = await checkOut(makeRepo("it", { readme: "small", README: "large" }));
  expect([read("readme"), read("README")]).toEqual(["small", "large"]);
});

test("two paths that are one file on the host are refused", async () => {
  const folder = tempDir();
  writeFileSync(join(folder, "readme"), "");
  // What a filesystem that ignores case shows.
  linkSync(join(folder, "readme"), join(folder, "README"));
  await expect(checkDistinct(folder, ["README", "readme"])).rejects.toThrow("cannot tell README from readme");
});

describe("Git LFS", () => {
  let repo: string;
  beforeEach(() => {
    repo = makeRepo("it", { ".gitattributes": "*.bin filter=lfs\n", ".lfsconfig": "[lfs]\nfetchexclude = *\n" });
    git(repo, "lfs", "install", "--local");
    commit(repo, { "model.bin": "weights" });
  });

  test.each(["branch", "commit"])("content is fetched for a %s, though the host would skip it", async (kind) => {
    expect(git(repo, "show", "HEAD:model.bin")).toContain("oid sha256:");
    useGitConfig("[lfs]\nfetchinclude = nothing\n");
    vi.stubEnv("GIT_LFS_SKIP_SMUDGE", "1");
    const { folder, read } = await checkOut(repo, kind === "commit" ? git(repo, "rev-parse", "HEAD") : null);
    expect(read("model.bin")).toBe("weights");
    expect(readdirSync(join(folder, ".git"))).not.toContain("lfs");
  });

  test("content that the server lacks fails the build", async () => {
    rmSync(join(repo, ".git/lfs/objects"), { recursive: true });
    await expect(checkOut(repo)).rejects.toThrow("could not fetch the repository's Git LFS content");
  });

  test("a host without git-lfs fails the build, but only for a repository that needs it", async () => {
    const [bin, plain] = [join(tempDir(), "bin"), makeRepo("plain", { a: "1" })];
    mkdirSync(bin);
    symlinkSync((await must("sh", ["-c", "command -v git"])).trim(), join(bin, "git"));
    vi.stubEnv("PATH", bin);
    await expect(checkOut(repo)).rejects.toThrow("needs git-lfs on this machine, since the repository keeps model.bin");
    expect((await checkOut(plain)).read("a")).toBe("1");
  });
});
