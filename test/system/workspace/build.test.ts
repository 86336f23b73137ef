import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { currentSettings } from "../../../src/msb/home.js";
import { profileRetention } from "../../../src/profile/cache/retention.js";
import { buildState, ensure, profileStatus, readBuildLog, Workspace } from "../../../src/sdk/index.js";
import { sha256 } from "../../support/builder-image.js";
import { gate, useFakeBuilder, writeProfile } from "../../support/fake-builder.js";
import { commit, git, makeRepo, servePrivately, useGitConfig } from "../../support/git.js";
import { tempDir } from "../../support/home.js";
import { serveHttps } from "../../support/https.js";
import { cli } from "../../support/process.js";

const PASSWORD = "pw-5f0c9a1e77";
const local = (repo, ref?) => ({ provider: "git", repo, ref });

let fake: ReturnType<typeof useFakeBuilder>;
let file: string;
beforeEach(() => {
  fake = useFakeBuilder();
  file = writeProfile({ dependencies: [{ type: "npm", package: "left-pad", version: "1.3.0" }] });
  useGitConfig("");
});

async function build(repos, setupScript?, options = {}) {
  const recipe = { name: "w", repos, setupScript };
  await ((await Workspace.list()).length > 0 ? Workspace.update("w", recipe) : Workspace.create(recipe));
  const lines = [];
  const result = await ensure(file, { workspace: "w", onLog: (line) => lines.push(line), ...options });
  return { ...result, log: lines.join("\n") };
}

test("builds as the profile's child, and a script edit reinstalls nothing", async () => {
  const repos = [local(makeRepo("api", { a: "1" }))];
  const first = await build(repos, "echo one");
  const base = await ensure(file);
  expect(base.outcome).toBe("cache_hit");
  expect(JSON.parse(readFileSync(join(first.path, "snapshot.json"), "utf8")).parent).toBe(base.digest);
  const { digest, name, builtAt, buildDurationMs, profileHash } = first;
  expect(await Workspace.get("w")).toMatchObject({
    revision: 1,
    snapshot: { digest, name, builtAt, buildDurationMs, profileHash },
  });

  const second = await build(repos, "echo two");
  expect(second).toMatchObject({ outcome: "rebuilt", changes: [expect.stringMatching(/^changed setup script/)] });
  const forced = await ensure(file, { workspace: "w", force: true });
  expect(fake.boots().map(({ fromSnapshot }) => fromSnapshot)).toEqual([undefined, base.path, base.path, base.path]);
  expect(await profileRetention(currentSettings().home, [base, first, second, forced])).toEqual({
    current: new Set([base.digest, forced.digest]),
    superseded: new Set([first.digest, second.digest]),
  });

  await Workspace.create({ name: "twin", repos, setupScript: "echo two" });
  expect(await ensure(file, { workspace: "twin" })).toMatchObject({ outcome: "cache_hit", digest: forced.digest });
  expect(await profileStatus(file, { workspace: "w" })).toMatchObject({ fresh: true, digest: forced.digest });
  await ensure(file, { force: true });
  const outdated = { reason: "cache_miss", changes: ["the profile's snapshot was rebuilt"] };
  expect(await profileStatus(file, { workspace: "w" })).toMatchObject({ fresh: false, ...outdated });
  expect(await ensure(file, { workspace: "w" })).toMatchObject({ outcome: "rebuilt", ...outdated });
});

test("checks out a branch, a tag or a commit, and only a commit is pinned", async () => {
  file = writeProfile({});
  const repo = makeRepo("api", { a: "first" });
  const first = git(repo, "rev-parse", "HEAD");
  const tagged = commit(repo, { a: "tagged" });
  git(repo, "tag", "--annotate", "--message=v1", "v1");
  git(repo, "switch", "--quiet", "--create", "topic/x");
  const topic = commit(repo, { a: "topic" });
  git(repo, "switch", "--quiet", "main");
  const tip = commit(repo, { a: "tip" });

  const cases = [
    [null, tip, "tip"],
    ["v1", tagged, "tagged"],
    ["topic/x", topic, "topic"],
    [first, first, "first"],
  ];
  for (const [ref, id, content] of cases) {
    const result = await build([local(repo, ref)], "cd repos/api; git fsck; git status --porcelain; cat a");
    expect(result.log).toContain(`==> setup script\n${content}\n`);
    expect(result.versions).toEqual({ "git repos/api": id });
    expect(result.floating.includes("repos/api")).toBe(ref !== first);
  }
  expect(fake.boots().map(({ fromSnapshot }) => fromSnapshot)).toEqual(Array(4).fill(undefined));
});

test("gives each checkout's AGENTS.md from the snapshot, following links only inside it", async () => {
  const outside = join(tempDir(), "private");
  writeFileSync(outside, "the host's");
  const linked = (name, target) => {
    const repo = makeRepo(name, { "RULES.md": "linked" });
    symlinkSync(target, join(repo, "AGENTS.md"));
    commit(repo, {});
    return repo;
  };
  const repos = [makeRepo("a", { "AGENTS.md": "Be brief.\n" }), makeRepo("b", { x: "" })];
  const { path } = await build(
    [...repos, linked("c", "RULES.md"), linked("d", outside), linked("e", "AGENTS.md"), linked("f", ".")].map((repo) =>
      local(repo),
    ),
  );
  expect(await Workspace.instructions("w")).toEqual([
    { directory: "/workspace/repos/a", text: "Be brief.\n", truncated: false },
    { directory: "/workspace/repos/c", text: "linked", truncated: false },
  ]);
  expect((await cli(["workspace", "show", "w"])).stdout).toContain("AGENTS.md of /workspace/repos/a:\n  Be brief.\n");
  rmSync(path, { recursive: true });
  expect(await Workspace.instructions("w")).toEqual([]);
});

test("a failed clone or script leaves the record as it was", async () => {
  const repo = makeRepo("api", { ok: "" });
  await build([local(repo)], "cat repos/api/ok | cat");
  const before = await Workspace.get("w");
  const again = () => ensure(file, { workspace: "w", force: true });
  git(repo, "mv", "ok", "gone");
  commit(repo, {});
  await expect(again()).rejects.toMatchObject({ step: "setup script", output: expect.stringContaining("No such") });
  expect(await readBuildLog(file, { workspace: "w" })).toContain("No such");
  await ensure(file, { force: true });
  expect(await ensure(file, { workspace: "w", allowStale: true })).toMatchObject({
    digest: before.snapshot.digest,
    refreshError: expect.stringContaining("setup script"),
  });
  rmSync(repo, { recursive: true });
  await expect(again()).rejects.toMatchObject({ step: `clone ${repo}`, output: expect.stringContaining("fatal") });
  expect(await Workspace.get("w")).toEqual(before);
});

test("a build is not recorded on a recipe that was edited meanwhile", async () => {
  const hold = gate();
  const repos = [local(makeRepo("api", { a: "1" }))];
  const building = build(repos, hold.script);
  await vi.waitUntil(hold.reached, { timeout: 60_000 });
  await Workspace.update("w", { name: "w", repos, setupScript: "true" });
  hold.open();
  await building;
  expect((await Workspace.get("w")).snapshot).toBeNull();
});

test.each([
  ["a URL rewritten to hold it", (host) => `[url "http://me:${PASSWORD}@${host}/"]`],
  [
    "a header",
    (host) => `[http]\nextraHeader = Authorization: Basic ${btoa(`me:${PASSWORD}`)}\n[url "http://${host}/"]`,
  ],
  [
    "a helper that also writes it into .git",
    (host) => `[credential]
helper = "!f() { git config --local a.b ${PASSWORD}; echo ${PASSWORD} >.git/kept; echo username=me; echo password=${PASSWORD}; }; f"
[url "http://${host}/"]`,
  ],
])("a password given by %s reaches neither the disk nor the log", async (_, config) => {
  const repo = makeRepo("api.git", { a: "private-content" });
  const template = tempDir();
  mkdirSync(join(template, "hooks"));
  writeFileSync(join(template, "hooks/post-checkout"), `#!/bin/sh\necho ${PASSWORD} >leak`, { mode: 0o755 });
  useGitConfig(`${config(await servePrivately(repo, PASSWORD))}
insteadOf = https://github.com/acme/
insteadOf = https://gitlab.com/acme/tools/
[init]\ntemplateDir = ${template}\n[core]\nhooksPath = ${template}/hooks`);

  for (const [source, url] of [
    [{ provider: "github", repo: "acme/api" }, "https://github.com/acme/api.git"],
    [
      { provider: "gitlab", repo: "acme/tools/api", ref: git(repo, "rev-parse", "HEAD") },
      "gitlab.com/acme/tools/api.git",
    ],
  ]) {
    const { path, log } = await build([source]);
    const everything = readFileSync(join(path, "upper.ext4"), "latin1") + log;
    const found = ["private-content", url, PASSWORD, btoa(`me:${PASSWORD}`)].map((text) => everything.includes(text));
    expect(found).toEqual([true, true, false, false]);
  }
});

test("a wrong password fails the clone without a prompt, and is not printed", async () => {
  const host = await servePrivately(makeRepo("api", { a: "1" }), "another");
  useGitConfig(`[url "http://${PASSWORD}@${host}/"]\ninsteadOf = http://${host}/`);
  const error = await build([local(`http://${host}/api`)]).catch((thrown) => thrown);
  expect(error.output).toContain("terminal prompts disabled");
  expect(readFileSync(error.logPath, "utf8")).not.toContain(PASSWORD);
});

test("run from a git hook, it leaves that hook's repository alone", async () => {
  const [own, repo] = [makeRepo("own", { mine: "1" }), makeRepo("api", { a: "1" })];
  const state = () => ["config", "index", "HEAD"].map((name) => readFileSync(join(own, ".git", name)));
  const before = state();
  vi.stubEnv("GIT_DIR", join(own, ".git"));
  vi.stubEnv("GIT_INDEX_FILE", join(own, ".git/index"));
  await build([local(repo)], "test -e repos/api/a");
  expect(state()).toEqual(before);
});

test("a package by URL is checked before anything boots", async () => {
  const data = Buffer.from("a package");
  const { origin, env } = await serveHttps({ "/a.deb": data });
  const attempt = (path, digest, trust = env) => {
    writeProfile({ dependencies: [{ type: "system", url: origin + path, sha256: digest }] }, file);
    return cli(["ensure"], { env: trust, cwd: dirname(file) });
  };
  expect((await attempt("/a.deb", "0".repeat(64))).stderr).toContain(`sha256 is ${sha256(data)}, not the declared`);
  expect((await attempt("/b.deb", sha256(data))).stderr).toContain("404");
  expect((await attempt("/a.deb", sha256(data), {})).stderr).toContain("self-signed certificate");
  expect(fake.boots()).toEqual([]);
  expect((await attempt("/a.deb", sha256(data))).status).toBe(0);
});

test("an AGENTS.md that is cut is marked, and can be read from an earlier build", async () => {
  const repos = [local(makeRepo("a", { "AGENTS.md": `x${"é".repeat(1 << 19)}` }))];
  const { digest } = await build(repos);
  await Workspace.update("w", { name: "w", repos, setupScript: "true" });
  const [{ text, truncated }] = await Workspace.instructions("w", { snapshot: digest });
  expect([text.length, text.at(-1), truncated]).toEqual([1 << 19, "é", true]);
});

test("cancelling a clone that hangs ends git's helpers", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const stop = new AbortController();
  const building = build([local(`http://127.0.0.1:${server.address().port}/app`)], null, { signal: stop.signal });
  const [helper] = await once(server, "connection");
  onTestFinished(() => void helper.destroy());
  helper.on("error", () => {}).resume();
  stop.abort("enough");
  await expect(building).rejects.toBe("enough");
  await expect.poll(() => helper.closed, { timeout: 10_000 }).toBe(true);
});

test("one Workspace's damaged snapshot is its own trouble, which a forced build mends", async () => {
  const { path } = await build([local(makeRepo("a", { x: "" }))]);
  await Workspace.create({ name: "other", repos: [local(makeRepo("b", { "AGENTS.md": "b" }))] });
  await ensure(file, { workspace: "other" });
  writeFileSync(join(path, "snapshot.json"), "{");
  expect(await buildState(file, { workspace: "w" })).toMatchObject({ error: { code: "snapshot_integrity" } });
  expect(await buildState(file, { workspace: "other" })).toMatchObject({ error: null, status: { fresh: true } });
  expect(await Workspace.instructions("other")).toMatchObject([{ text: "b" }]);
  const { digest } = await ensure(file, { workspace: "w", force: true });
  expect(await buildState(file, { workspace: "w" })).toMatchObject({ error: null, snapshot: { digest } });
});
