import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { checkSnapshot, pull, push, RemoteError, Snapshot } from "../../../src/sdk/index.js";
import { makeSnapshot, MiB, noise } from "../../support/disks.js";
import { currentHome, fixture, tempDir, useHome } from "../../support/home.js";
import { IMAGE, msb, stoppedSandbox } from "../../support/msb.js";
import { BIN, cli, start } from "../../support/process.js";
import { archiveKey, expectSame, noisy, snapshotFiles, testRemote } from "../../support/remotes.js";
import { freePorts, interceptS3, READ_ONLY_KEYS, startS3 } from "../../support/servers.js";

let s3: Awaited<ReturnType<typeof startS3>>;
beforeAll(async () => void (s3 = await startS3()));
afterAll(() => s3?.stop());
afterEach(() => void vi.unstubAllEnvs());

const isPart = (request, number) => new RegExp(`partNumber=${number}\\b`).test(request.url);

describe("S3", () => {
  testRemote(() => s3.newRemote());
  test("none of that left an upload open", async () => expect(await s3.openUploads()).toEqual([]));
});

test("msb takes a pulled snapshot and image, and loads an object of the remote", async () => {
  const remote = s3.newRemote();
  await stoppedSandbox("box", { file: "text" });
  const base = await Snapshot.builder("base").fromSandbox("box").recordIntegrity().create();
  await push(base, remote.url);
  useHome();
  expect((await pull(remote.url, "base")).notes).toEqual([expect.stringContaining(`installed image ${IMAGE}`)]);
  expect(await checkSnapshot("base")).toMatchObject({ status: "verified", missing: [] });
  expect(await msb(["snapshot", "verify", "base"])).toContain(base.digest);
  writeFileSync(join(useHome(), "object.tar.zst"), await remote.get(await archiveKey(remote, base)));
  expect(await msb(["snapshot", "load", join(currentHome(), "object.tar.zst")])).toContain(base.digest);
});

test("a chain that msb 0.7 keeps is converted on the way, and goes as a delta", async () => {
  const { url } = s3.newRemote();
  await msb(["snapshot", "load", fixture("0.7.2-parents.msb")], "0.7.2");
  const [tip, parent] = await Snapshot.list();
  const base = await push(parent, url);
  const pushed = await push(tip, url);
  expect(pushed).toMatchObject({ sent: "delta", base: base.digest });
  useHome();
  const { digest } = await pull(url, pushed.digest);
  expect((await checkSnapshot(digest)).snapshot).toMatchObject({
    generation: "0.6",
    createdAt: tip.toJSON().createdAt,
  });
});

test("a refusal, a missing bucket and a dead server are errors, not absence, and show no credentials", async () => {
  const { url } = s3.newRemote();
  const [deadPort] = await freePorts(1);
  const token = "test-session-token-33f1";
  for (const [remote, env, message] of [
    [url, { AWS_SECRET_ACCESS_KEY: "test-secret-wrong" }, /403 \(SignatureDoesNotMatch\)/],
    [url, { AWS_ACCESS_KEY_ID: "test-key-id-wrong", AWS_SESSION_TOKEN: token }, /403/],
    ["s3://no-such-bucket", {}, /NoSuchBucket/],
    [url, { AWS_ENDPOINT_URL: `http://127.0.0.1:${deadPort}` }, /ECONNREFUSED/],
  ]) {
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    const error = await pull(remote, "absent").catch((thrown) => thrown);
    expect(error).toBeInstanceOf(RemoteError);
    expect(error.message).toMatch(message);
    const { status, stdout, stderr } = await cli(["pull", remote, "absent", "--json"]);
    expect(status).toBe(1);
    expect(inspect(error, { depth: 9 }) + stdout + stderr).not.toMatch(/test-(secret|key-id|session)/);
    vi.unstubAllEnvs();
  }
});

test("a 404 that is not S3's is not absence", async () => {
  await interceptS3(s3.endpoint, (_, response) => response.writeHead(404).end());
  await expect(pull(s3.newRemote().url, "base")).rejects.toThrow(RemoteError);
});

test("keys that may only read can pull, and cannot push", async () => {
  const { url } = s3.newRemote();
  const [base, other] = [await makeSnapshot("base"), await makeSnapshot("other", noisy(12 * MiB))];
  await push(base, url);
  vi.stubEnv("AWS_ACCESS_KEY_ID", READ_ONLY_KEYS.accessKeyId);
  vi.stubEnv("AWS_SECRET_ACCESS_KEY", READ_ONLY_KEYS.secretAccessKey);
  await expect(push(other, url)).rejects.toThrow(/403/);
  useHome();
  expectSame(await pull(url, "base"), base);
});

test("a part that fails once is sent again, and one that keeps failing ends the upload", async () => {
  const remote = s3.newRemote();
  const base = await makeSnapshot("base", noisy(32 * MiB));
  let failures = Infinity;
  await interceptS3(s3.endpoint, (request, response, pass) =>
    isPart(request, 2) && failures-- > 0 ? request.resume().on("end", () => response.writeHead(503).end()) : pass(),
  );
  await expect(push(base, remote.url)).rejects.toThrow(/503/);
  expect([await remote.keys(), await s3.openUploads()]).toEqual([[], []]);
  failures = 1;
  await push(base, remote.url);
  useHome();
  expectSame(await pull(remote.url, "base"), base);
});

test("a download goes on from where its connection broke, and one that gets nowhere is not called damage", async () => {
  const { url } = s3.newRemote();
  const base = await makeSnapshot("base", noisy(8 * MiB));
  await push(base, url);
  let cutAfter = 0;
  const ranges = [];
  await interceptS3(s3.endpoint, (request, _, pass) => {
    if (request.method !== "GET" || !request.url.includes("archives/")) return pass();
    ranges.push(request.headers.range);
    pass(cutAfter);
  });
  useHome();
  await expect(pull(url, "base")).rejects.toThrow(RemoteError);
  expect(snapshotFiles()).toEqual([]);
  cutAfter = 3 * MiB;
  expectSame(await pull(url, "base"), base);
  expect(ranges.filter(Boolean).length).toBeGreaterThanOrEqual(2);
});

test("a record whose answer was lost keeps its archive", async () => {
  const { url } = s3.newRemote();
  const base = await makeSnapshot("base");
  const seen = new Set();
  await interceptS3(s3.endpoint, (request, response, pass) => {
    if (request.method === "PUT" && !seen.has(request.url)) response.writeHead = () => response.destroy();
    if (request.method === "PUT") seen.add(request.url);
    pass();
  });
  await push(base, url);
  useHome();
  expectSame(await pull(url, "base"), base);
});

test("Ctrl-C drops a stalled upload, and a killed one shows nothing", async () => {
  const remote = s3.newRemote();
  await makeSnapshot("base", noisy(32 * MiB));
  let child;
  let signal;
  await interceptS3(s3.endpoint, (request, _, pass) => (isPart(request, 3) ? child.kill(signal) : pass()));
  for (signal of ["SIGINT", "SIGKILL"]) {
    const pushing = start(process.execPath, [BIN, "push", "base", remote.url]);
    child = pushing.child;
    expect((await pushing.done).signal).toBe(signal);
    expect(await remote.keys()).toEqual([]);
    expect(await s3.openUploads()).toHaveLength(signal === "SIGINT" ? 0 : 1);
  }
});

test("an archive far larger than the memory budget passes within it", async () => {
  const { url } = s3.newRemote();
  const bytes = noise(64 * MiB);
  const writes = Array.from({ length: 9 }, (_, index) => ({ offset: index * bytes.length, bytes }));
  await makeSnapshot("big", { size: 1024 * MiB, writes });
  const spy = join(tempDir(), "spy.cjs");
  const peak = '/VmHWM:\\s*(\\d+)/.exec(require("fs").readFileSync("/proc/self/status"))[1]';
  writeFileSync(spy, `process.on("exit", () => console.error(${peak}));`);
  for (const args of [
    ["push", "big", url],
    ["pull", url, "big"],
  ]) {
    const { status, stderr } = await cli(args, { env: { NODE_OPTIONS: `--require ${spy}` } });
    expect(status).toBe(0);
    expect(Number(stderr.trim().split("\n").at(-1)) * 1024).toBeLessThan(256 * MiB);
    useHome();
  }
});
