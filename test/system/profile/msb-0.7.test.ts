import { existsSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { buildState, ensure, Snapshot, Workspace } from "../../../src/sdk/index.js";
import { cacheFakeImage, shell, useFakeBuilder, useFakeMsb07, writeProfile } from "../../support/fake-builder.js";
import { makeRepo, useGitConfig } from "../../support/git.js";
import { currentHome, tempDir, useHome } from "../../support/home.js";
import { cliJson } from "../../support/process.js";
import { startRedis } from "../../support/servers.js";

let fake: ReturnType<typeof useFakeBuilder>;
let file: string;
let recipe;
beforeEach(() => {
  fake = useFakeBuilder();
  useGitConfig("");
  file = writeProfile({ postinstall: [shell("true")] });
  recipe = { name: "app", repos: [{ provider: "git", repo: makeRepo("app", { file: "text" }) }] };
});
afterEach(() => void vi.unstubAllEnvs());

test("in a 0.7 home, builds are heads of groups, are found again without state, and are pruned once replaced", async () => {
  useFakeMsb07();
  await Workspace.create(recipe);
  const first = await ensure(file, { workspace: "app" });
  const base = await ensure(file);
  expect(dirname(first.path)).toBe(join(currentHome(), "snapshots", first.name));
  expect((await Snapshot.open(first.name)).toJSON()).toMatchObject({ generation: "0.7", parent: base.digest });
  expect(fake.boots().map(({ fromSnapshot }) => fromSnapshot)).toEqual([undefined, base.path]);

  const second = await ensure(file, { workspace: "app", force: true });
  await cliJson(["prune", "--superseded"]);
  expect([base, first, second].map(({ path }) => existsSync(path))).toEqual([true, false, true]);
  rmSync(join(currentHome(), "msbsnap/profiles"), { recursive: true });
  expect(await ensure(file, { workspace: "app" })).toMatchObject({ outcome: "cache_hit", digest: second.digest });
});

test("a home that is upgraded keeps its profile's snapshot, and builds a Workspace on it once", async () => {
  const base = await ensure(file);
  useFakeMsb07();
  await Workspace.create(recipe);
  const { digest } = await ensure(file, { workspace: "app" });
  expect(await ensure(file)).toMatchObject({ outcome: "cache_hit", digest: base.digest });
  expect(await ensure(file, { workspace: "app" })).toMatchObject({ outcome: "cache_hit", digest });
  rmSync(join(currentHome(), "msbsnap/profiles"), { recursive: true });
  expect(await buildState(file, { workspace: "app" })).toMatchObject({ status: { fresh: true }, snapshot: { digest } });
});

test("a fleet of both generations builds once for each", async () => {
  const redis = await startRedis();
  onTestFinished(redis.stop);
  vi.stubEnv("REDIS_URL", redis.url);
  const options = { workspace: "app", remote: tempDir() };
  const results = [];
  for (const generation of ["0.6", "0.6", "0.7", "0.7"]) {
    cacheFakeImage(useHome());
    if (generation === "0.7") useFakeMsb07();
    await Workspace.create(recipe);
    const { outcome, digest, name } = await ensure(file, options);
    expect((await Snapshot.open(name)).toJSON()).toMatchObject({ digest, generation });
    expect(await ensure(file, options)).toMatchObject({ outcome: "cache_hit", digest });
    results.push([outcome, digest]);
  }
  const [[, older], , [, newer]] = results;
  expect(results.flat()).toEqual(["rebuilt", older, "cache_hit", older, "rebuilt", newer, "cache_hit", newer]);
});
