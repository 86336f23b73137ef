import { afterAll, afterEach, beforeAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import {
  ensure,
  LeaseLostError,
  listRemote,
  profileStatus,
  RemoteError,
  Snapshot,
  Workspace,
} from "../../../src/sdk/index.js";
import { cacheFakeImage, gate, shell, useFakeBuilder, writeProfile } from "../../support/fake-builder.js";
import { makeRepo, useGitConfig } from "../../support/git.js";
import { tempDir, useHome } from "../../support/home.js";
import { BIN, cli, start } from "../../support/process.js";
import { folderRemote, packKeys, recordKey, snapshotFiles, type TestRemote } from "../../support/remotes.js";
import { freePorts, interceptS3, REDIS_PASSWORD, startRedis, startS3 } from "../../support/servers.js";

let s3: Awaited<ReturnType<typeof startS3>>;
let redis: Awaited<ReturnType<typeof startRedis>>;
let fake: ReturnType<typeof useFakeBuilder>;
let remote: TestRemote;

beforeAll(async () => {
  redis = await startRedis();
  s3 = await startS3();
});
afterAll(() => Promise.all([s3?.stop(), redis?.stop()]));
beforeEach(async () => {
  fake = useFakeBuilder();
  remote = s3.newRemote();
  await redis.command("FLUSHALL");
  vi.stubEnv("REDIS_URL", redis.url);
  vi.stubEnv("MSBSNAP_REMOTE", remote.url);
});
afterEach(() => void vi.unstubAllEnvs());

const until = (condition) => vi.waitUntil(condition, { timeout: 60_000 });
const keys = async (part) => (await redis.command("KEYS", `*:${part}`)).split("\n").filter(Boolean);
const quick = () => writeProfile({ postinstall: [shell("true")] });
const held = (after = "true") => {
  const hold = gate();
  onTestFinished(hold.open);
  return { hold, file: writeProfile({ postinstall: [shell(`${hold.script}; ${after}`)] }) };
};

function newHost() {
  const home = tempDir();
  cacheFakeImage(home);
  return home;
}

/** `msbsnap ensure` in a process of its own. */
function caller(file, home = newHost(), env = {}) {
  const { child, done } = start(process.execPath, [BIN, "ensure", file, "--json"], { env: { MSB_HOME: home, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  let said = "";
  child.stderr.on("data", (text) => (said += text));
  const result = done.then(({ stdout, stderr }) => JSON.parse(stdout || JSON.stringify({ stderr })));
  return { child, home, result, isWaiting: () => said.includes("Waiting for") };
}

test("twenty callers over four homes cause one build, and each other home downloads it once", async () => {
  const { hold, file } = held();
  let downloads = 0;
  await interceptS3(s3.endpoint, ({ method, url, headers }, _, pass) => {
    // One read of frames for each download.
    if (method === "GET" && /\/blobs\/\w/.test(url) && /^bytes=[1-9]/.test(headers.range ?? "")) downloads++;
    pass();
  });
  const homes = Array.from({ length: 4 }, newHost);
  const callers = Array.from({ length: 20 }, (_, index) => caller(file, homes[index % 4], { MSBSNAP_LEASE: "5m" }));
  await until(() => callers.filter(({ isWaiting }) => isWaiting()).length === 19);
  hold.open();

  const results = await Promise.all(callers.map(({ result }) => result));
  const outcomes = results.map((result) => result.outcome ?? result).toSorted();
  expect(outcomes).toEqual([...Array(19).fill("cache_hit_after_lock_wait"), "rebuilt"]);
  expect(new Set(results.map(({ digest }) => digest)).size).toBe(1);
  expect([fake.boots().length, downloads]).toEqual([1, 3]);
  for (const [index, home] of homes.entries()) {
    useHome(home);
    expect(await Snapshot.list()).toMatchObject([{ path: results[index].path }]);
    expect((await (await Snapshot.open(results[index].path)).verify()).upper.kind).toBe("verified");
  }
  expect(await keys("lease")).toEqual([]);
});

test("a lease is renewed, also over a dropped connection, and ends with a killed builder", async () => {
  const { hold, file } = held();
  const builder = caller(file, newHost(), { MSBSNAP_LEASE: "4s" });
  await until(hold.reached);
  await redis.command("CLIENT", "KILL", "TYPE", "normal");
  const heir = caller(file);
  await until(heir.isWaiting);
  // Renewed until it has an end that no single term from now could give.
  const [lease] = await keys("lease");
  const endOf = async () => Number(await redis.command("PEXPIRETIME", lease));
  const first = await endOf();
  expect(first).toBeGreaterThan(0);
  await until(async () => (await endOf()) > first + 4000);
  expect(fake.boots()).toHaveLength(1);

  builder.child.kill("SIGKILL");
  await until(() => fake.boots().length === 2);
  hold.open();
  const { outcome, digest } = await heir.result;
  expect(outcome).toBe("rebuilt");
  expect(await ensure(file)).toMatchObject({ outcome: "cache_hit", digest });
});

test("a builder that was frozen past its term stops, and leaves its successor's lease alone", async () => {
  const { hold, file } = held();
  const frozen = caller(file, newHost(), { MSBSNAP_LEASE: "3s" });
  await until(hold.reached);
  frozen.child.kill("SIGSTOP");
  const heir = caller(file);
  await until(() => fake.boots().length === 2);
  frozen.child.kill("SIGCONT");
  expect(await frozen.result).toMatchObject({ error: { code: "lease_lost" } });
  expect([snapshotFiles(frozen.home), await keys("entry")]).toEqual([[], []]);
  expect(await keys("lease")).toHaveLength(1);
  hold.open();
  expect(await heir.result).toMatchObject({ outcome: "rebuilt" });
});

test("a builder that has not noticed its loss is refused at publishing", async () => {
  vi.stubEnv("MSBSNAP_LEASE", "1h");
  const { hold, file } = held();
  const building = ensure(file).catch((error) => error);
  await until(hold.reached);
  const [lease] = await keys("lease");
  await redis.command("SET", lease, "token another host");
  hold.open();
  expect(await building).toBeInstanceOf(LeaseLostError);
  expect([snapshotFiles(), await keys("entry")]).toEqual([[], []]);
  expect(await redis.command("GET", lease)).toBe("token another host");
});

test("waiters on other hosts share a failure, and a later caller tries again", async () => {
  const { hold, file } = held("echo why; false");
  const building = ensure(file).catch((error) => error);
  await until(hold.reached);
  const waiters = [caller(file), caller(file)];
  await until(() => waiters.every(({ isWaiting }) => isWaiting()));
  hold.open();
  const message = expect.stringContaining((await building).step);
  for (const { result } of waiters) expect(await result).toMatchObject({ error: { code: "build_failed", message } });
  expect([fake.boots().length, await remote.keys()]).toEqual([1, []]);
  await expect(ensure(file)).rejects.toMatchObject({ output: "why" });
  expect(fake.boots()).toHaveLength(2);
});

test("Redis being down, refusing or misnamed is an error, with no build and no password shown", async () => {
  const [port] = await freePorts(1);
  for (const [url, code] of [
    [`redis://:${REDIS_PASSWORD}@127.0.0.1:${port}`, "remote"],
    [redis.url.replace(REDIS_PASSWORD, `${REDIS_PASSWORD}-wrong`), "remote"],
    [redis.url.replace("redis:", "http:"), "config"],
    [`redis://:${REDIS_PASSWORD}@[`, "config"],
  ]) {
    const { status, stdout, stderr } = await cli(["ensure", quick(), "--json"], { env: { REDIS_URL: url } });
    expect([status, JSON.parse(stdout).error.code]).toEqual([1, code]);
    expect(stdout + stderr).not.toContain(REDIS_PASSWORD);
  }
  expect(fake.boots()).toEqual([]);
});

test("when Redis hangs, a waiter fails and a builder stops", async () => {
  const { hold, file } = held();
  const builder = caller(file, newHost(), { MSBSNAP_LEASE: "4s" });
  await until(hold.reached);
  const waiter = caller(file);
  await until(waiter.isWaiting);
  redis.child.kill("SIGSTOP");
  onTestFinished(() => void redis.child.kill("SIGCONT"));
  expect(await waiter.result).toMatchObject({ error: { message: expect.stringContaining("does not answer") } });
  expect(await builder.result).toMatchObject({ error: { code: "lease_lost" } });
});

test("a remote that refuses or is damaged is an error, and only a snapshot that is gone is built again", async () => {
  const file = quick();
  const first = await ensure(file);
  useHome(newHost());
  expect(await profileStatus(file)).toMatchObject({ fresh: true, digest: first.digest });
  expect(snapshotFiles()).toEqual([]);
  const refused = await caller(file, newHost(), { AWS_SECRET_ACCESS_KEY: "wrong" }).result;
  expect(refused).toMatchObject({ error: { code: "remote" } });
  const [pack] = await packKeys(remote, first);
  await remote.put(pack, "short");
  await expect(ensure(file)).rejects.toMatchObject({ code: "snapshot_integrity" });
  expect(fake.boots()).toHaveLength(1);

  await remote.remove(pack);
  expect(await profileStatus(file)).toMatchObject({ fresh: false, reason: "snapshot_missing" });
  const second = await ensure(file);
  await remote.remove(recordKey(second));
  useHome(newHost());
  expect([second.reason, (await ensure(file)).reason]).toEqual(["snapshot_missing", "snapshot_missing"]);
});

test("a build that cannot be pushed is not published, and the last good one stays", async () => {
  const file = quick();
  const { digest } = await ensure(file);
  await interceptS3(s3.endpoint, (request, response) =>
    request.resume().on("end", () => response.writeHead(500).end()),
  );
  await expect(ensure(file, { force: true })).rejects.toThrow(RemoteError);
  expect(await ensure(file)).toMatchObject({ outcome: "cache_hit", digest });
});

test("a Workspace travels with its profile, through a folder too, and fleets with different remotes stay apart", async () => {
  const [file, folder] = [quick(), folderRemote()];
  const elsewhere = await ensure(file);
  useGitConfig("");
  const repos = [{ provider: "git", repo: makeRepo("app", { file: "text" }) }];
  const results = [];
  for (const home of [newHost(), newHost()]) {
    useHome(home);
    await Workspace.create({ name: "app", repos });
    results.push(await ensure(file, { workspace: "app", remote: folder.url }));
  }
  expect(results).toMatchObject([{ outcome: "rebuilt" }, { outcome: "cache_hit", digest: results[0].digest }]);
  const profile = await ensure(file, { remote: folder.url });
  expect(await listRemote(folder.url)).toMatchObject([{ parent: profile.digest }, { digest: profile.digest }]);
  expect(await ensure(file)).toMatchObject({ outcome: "cache_hit", digest: elsewhere.digest });
});

test("keys and values of version 1 are read, and a damaged one is an error", async () => {
  const file = quick();
  const { name, digest, builtAt, profileHash } = await ensure(file);
  const [key] = await keys("entry");
  expect(key).toMatch(new RegExp(`^msbsnap:v1:[0-9a-f]{16}:\\{${profileHash}\\}:entry$`));
  expect(JSON.parse(await redis.command("GET", key))).toEqual({ name, digest, parent: null, builtAt });
  await redis.command("SET", key, "{}");
  await expect(ensure(file)).rejects.toThrow(key);
});
