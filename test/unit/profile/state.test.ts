import { cpSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { buildState, ensure, Workspace } from "../../../src/sdk/index.js";
import { cacheFakeImage, FAKE_IMAGE, gate, shell, useFakeBuilder, writeProfile } from "../../support/fake-builder.js";
import { currentHome, fixture, tempDir, useHome } from "../../support/home.js";
import { BIN, cli, cliJson, start } from "../../support/process.js";

const script = (text: string, file?: string) => writeProfile({ postinstall: [shell(text)] }, file);
const stateOf = (file) => buildState(file, { log: true });
const until = (condition) => vi.waitUntil(condition, { timeout: 50_000 });

let fake: ReturnType<typeof useFakeBuilder>;
beforeEach(() => void (fake = useFakeBuilder()));
afterEach(() => void vi.unstubAllEnvs());

test("an outcome and a log belong to their recipe, through edits and across processes", async () => {
  const file = script("echo one");
  expect(await stateOf(file)).toMatchObject({ status: { fresh: false }, snapshot: null, build: null, error: null });
  const { digest } = await cliJson(["ensure", file]);
  const built = await stateOf(file);
  expect(built).toMatchObject({
    status: { fresh: true, digest },
    snapshot: { digest },
    build: { state: "succeeded", current: true, error: null, log: expect.stringContaining("\none\n") },
  });

  await expect(ensure(script("echo two; exit 4", file))).rejects.toThrow("status 4");
  expect(await stateOf(file)).toMatchObject({
    snapshot: null,
    build: { state: "failed", current: true, error: { code: "build_failed" }, log: expect.stringContaining("\ntwo\n") },
  });
  expect((await cli(["ensure", file, "--last-build"])).stdout).toMatch(/\ntwo\n.*\nstate=failed current=true /s);
  expect((await stateOf(script("echo three", file))).build).toMatchObject({ state: "failed", current: false });

  await ensure(script("echo one", file));
  expect(await stateOf(file)).toEqual(built);
  cacheFakeImage(currentHome(), "moved");
  expect((await stateOf(file)).build.current).toBe(false);
  expect((await stateOf(script("echo one"))).build).toBeNull();
});

test("another process's build is seen while it runs, after an edit, and once it is killed", async () => {
  const hold = gate();
  const file = script(`echo begun; ${hold.script}`);
  const { child, done } = start(process.execPath, [BIN, "ensure", file]);
  await until(async () => (await stateOf(file)).build?.log.includes("\nbegun\n"));
  expect((await buildState(file)).build).toMatchObject({
    state: "running",
    current: true,
    finishedAt: null,
    log: null,
  });
  script("true", file);
  expect((await buildState(file)).build).toMatchObject({ state: "running", current: false });
  child.kill("SIGKILL");
  await done;
  expect((await buildState(file)).build.state).toBe("interrupted");
});

test("a caller that waits and leaves does not touch the builder's record, and a cancelled build says so", async () => {
  const hold = gate();
  const file = script(hold.script);
  const [building, leaving] = [new AbortController(), new AbortController()];
  const builder = ensure(file, { signal: building.signal }).catch((reason) => reason);
  await until(hold.reached);
  const { id } = (await buildState(file)).build;
  const onPhase = ({ phase }) => phase === "waiting_for_lock" && leaving.abort("left");
  await expect(ensure(file, { signal: leaving.signal, onPhase })).rejects.toBe("left");
  expect((await buildState(file)).build).toMatchObject({ id, state: "running" });
  building.abort("stop");
  await builder;
  expect((await buildState(file)).build).toMatchObject({ id, state: "cancelled", error: null });
});

test("a failed refresh is shown beside the snapshot that stands in, and damage is a result", async () => {
  const broken = join(tempDir(), "broken");
  const file = script(`test ! -e ${broken}`);
  const { digest, path } = await ensure(file);
  writeFileSync(broken, "");
  vi.stubEnv("SANDBOX_SNAPSHOT_FLOATING_MAX_AGE_MS", "0");
  await ensure(file, { allowStale: true });
  const failed = { state: "failed", current: true };
  expect(await buildState(file)).toMatchObject({ status: { fresh: false }, snapshot: { digest }, build: failed });
  rmSync(join(path, "upper.ext4"));
  expect(await buildState(file)).toMatchObject({ status: null, error: { code: "snapshot_integrity" }, build: failed });
});

test("a build that pulls its image is current afterwards, and one that lacked it is not", async () => {
  vi.stubEnv("FAKE_BUILDER_REGISTRY", currentHome());
  useHome();
  const [lacking, pulling] = [script("true"), writeProfile({ postinstall: [shell(":")], pullPolicy: "if-missing" })];
  await expect(ensure(lacking)).rejects.toThrow("not in");
  expect((await buildState(lacking)).build).toMatchObject({ current: true, error: { code: "image_not_found" } });
  await ensure(pulling);
  expect((await buildState(pulling)).build).toMatchObject({ state: "succeeded", current: true });
  expect((await buildState(lacking)).build.current).toBe(false);
});

test("a Workspace has only its own builds, few of them, and they go with it", async () => {
  const file = writeProfile({ image: "localhost/absent:1" });
  const recipe = { name: "w", repos: [{ provider: "git", repo: "/absent/app" }] };
  const { id } = await Workspace.create(recipe);
  await Workspace.create({ ...recipe, name: "other" });
  for (let edit = 0; edit < 12; edit++) {
    await Workspace.update("w", { ...recipe, setupScript: `echo ${edit}` });
    await expect(ensure(file, { workspace: "w" })).rejects.toThrow("not in");
  }
  const attempts = join(currentHome(), "msbsnap/profiles/attempts");
  expect(readdirSync(join(attempts, id)).filter((name) => /\.(json|log)$/.test(name))).toHaveLength(20);
  expect((await buildState(file, { workspace: "other" })).build).toBeNull();
  expect(await buildState("/absent/msbsnap.json", { workspace: "w" })).toMatchObject({
    workspace: { id },
    error: { code: "file_not_found", hint: expect.stringContaining('{"image"') },
    build: { state: "failed", current: false },
  });
  await Workspace.remove("w");
  expect(readdirSync(attempts)).toEqual([]);
});

test("a step's words and variables reach it whole, and are on no command line of msb", async () => {
  const secret = `s3cret'"$(false)\n\\`;
  const postinstall = [{ cmd: "sh", args: ["-c", 'test "$1" = "$WORD" && test ${#1} = 18', "sh", secret] }];
  await ensure(writeProfile({ postinstall, env: { WORD: secret } }));
  expect(fake.commands().flatMap(({ args }) => args)).toContain(secret);
  expect(
    fake
      .commands()
      .flatMap(({ argv }) => argv)
      .join(),
  ).not.toContain("s3cret");
});

test("records of version 1 are read", async () => {
  cpSync(fixture("build-record-1"), join(currentHome(), "msbsnap/profiles/attempts"), { recursive: true });
  const profile = {
    image: FAKE_IMAGE,
    pullPolicy: "never",
    network: false,
    name: "app",
    postinstall: [shell("echo why; false")],
  };
  expect((await stateOf(profile)).build).toMatchObject({
    state: "failed",
    current: true,
    error: { code: "build_failed" },
    log: expect.stringContaining("\nwhy\n"),
  });
});
