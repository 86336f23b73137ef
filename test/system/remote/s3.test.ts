import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { checkSnapshot, listRemote, pull, push, RemoteError, Snapshot } from "../../../src/sdk/index.js";
import { makeDisk, makeSnapshot, MiB, noise, PINNED_IMAGE, writeAt } from "../../support/disks.js";
import { fixture, tempDir, useHome } from "../../support/home.js";
import { IMAGE, msb, stoppedSandbox } from "../../support/msb.js";
import { BIN, cli, start } from "../../support/process.js";
import { expectSame, keysIn, makeChain, noisy, snapshotFiles, testRemote } from "../../support/remotes.js";
import { testUpkeep } from "../../support/remote-upkeep.js";
import { freePorts, interceptS3, READ_ONLY_KEYS, startS3 } from "../../support/servers.js";

let s3: Awaited<ReturnType<typeof startS3>>;
beforeAll(async () => void (s3 = await startS3()));
afterAll(() => s3?.stop());
afterEach(() => void vi.unstubAllEnvs());

const isBlob = ({ method, url }, wanted: string) => method === wanted && /\/blobs\/\w/.test(url);

describe("S3", () => {
  testRemote(() => s3.newRemote());
  testUpkeep(() => s3.newRemote());
});

test("msb takes a pulled snapshot and image", async () => {
  const remote = s3.newRemote();
  await stoppedSandbox("box", { file: "text" });
  const base = await Snapshot.builder("base").fromSandbox("box").recordIntegrity().create();
  await push(base, remote.url);
  useHome();
  expect((await pull(remote.url, "base")).notes[0]).toContain(`installed image ${IMAGE}`);
  expect(await checkSnapshot("base")).toMatchObject({ status: "verified", missing: [] });
  expect(await msb(["snapshot", "verify", "base"])).toContain(base.digest);
});

test("a chain that msb 0.7 keeps goes there and back, and msb verifies it", async () => {
  const { url } = s3.newRemote();
  await msb(["snapshot", "load", fixture("0.7.2-parents.msb")], "0.7.2");
  const [tip, parent] = await Snapshot.list();
  await push(parent, url);
  expect(await push(tip, url)).toMatchObject({ digest: tip.digest });
  useHome();
  const { path } = await pull(url, tip.digest);
  expect(await msb(["snapshot", "verify", path], "0.7.2")).toContain(tip.digest);
});

test("a small push and its pull take few requests, and fetch no list of blocks twice", async () => {
  const { url } = s3.newRemote();
  const [base, middle, tip] = await makeChain(3);
  for (const snapshot of [await makeSnapshot("other"), base, middle]) await push(snapshot, url);
  const requests = [];
  await interceptS3(s3.endpoint, (request, _, pass) => (requests.push(request), pass()));
  await push(tip, url);
  expect(requests.filter((request) => isBlob(request, "GET"))).toEqual([]);
  expect(requests.splice(0).length).toBeLessThanOrEqual(21);
  useHome();
  await pull(url, "link2", { image: false });
  expect(requests.length).toBeLessThanOrEqual(9);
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

test("a download goes on from where its connection broke, and one that gets nowhere is not called damage", async () => {
  const { url } = s3.newRemote();
  const base = await makeSnapshot("base", noisy(8 * MiB));
  await push(base, url);
  let cutAfter = 0;
  await interceptS3(s3.endpoint, (request, _, pass) => {
    if (!isBlob(request, "GET")) return pass();
    pass(cutAfter);
  });
  useHome();
  await expect(pull(url, "base")).rejects.toThrow(RemoteError);
  expect(snapshotFiles()).toEqual([]);
  cutAfter = 3 * MiB;
  expectSame(await pull(url, "base"), base);
});

test("a record whose answer was lost is not lost", async () => {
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

test("Ctrl-C ends a stalled upload, and neither that nor a kill shows anything", async () => {
  const remote = s3.newRemote();
  await makeSnapshot("base");
  let child;
  let signal;
  await interceptS3(s3.endpoint, (request, _, pass) => (isBlob(request, "PUT") ? child.kill(signal) : pass()));
  for (signal of ["SIGINT", "SIGKILL"]) {
    const pushing = start(process.execPath, [BIN, "push", "base", remote.url]);
    child = pushing.child;
    expect((await pushing.done).signal).toBe(signal);
    expect([await listRemote(remote.url), await keysIn(remote, "blobs")]).toEqual([[], []]);
  }
});

test("a disk far larger than the memory budget passes within it", async () => {
  const { url } = s3.newRemote();
  const disk = makeDisk({ size: 1024 * MiB, writes: [] });
  for (let index = 0; index < 9; index++) writeAt(disk, index * 64 * MiB, noise(64 * MiB, index));
  await Snapshot.builder("big").fromDisk(disk, PINNED_IMAGE).create();
  const spy = join(tempDir(), "spy.cjs");
  const peak = '/VmHWM:\\s*(\\d+)/.exec(require("fs").readFileSync("/proc/self/status"))[1]';
  writeFileSync(spy, `process.on("exit", () => console.error(${peak}));`);
  for (const args of [
    ["push", "big", url],
    ["pull", url, "big"],
  ]) {
    const { status, stderr } = await cli(args, { env: { NODE_OPTIONS: `--require ${spy}` } });
    expect(status).toBe(0);
    expect(Number(stderr.trim().split("\n").at(-1)) * 1024, args[0]).toBeLessThan(256 * MiB);
    useHome();
  }
});

test("many requests at once make Node print no warning", async () => {
  const { url } = s3.newRemote();
  await makeSnapshot("large", { size: 100 * MiB, writes: [{ offset: 0, bytes: noise(100 * MiB) }] });
  const pushed = await cli(["push", "large", url]);
  useHome();
  const pulled = await cli(["pull", url, "large"]);
  expect([pushed.status, pulled.status]).toEqual([0, 0]);
  expect(pushed.stderr + pulled.stderr).not.toContain("Warning");
});
