import { randomUUID } from "node:crypto";
import { inspect } from "node:util";
import fc from "fast-check";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { cloudBackend } from "../../../src/backend/cloud/backend.js";
import { CloudAuthError, CloudError, setDefaultBackend, Snapshot } from "../../../src/sdk/index.js";
import { API_KEY, DISK_BYTES, send, TestCloud } from "../../support/cloud.js";
import { tempDir } from "../../support/home.js";
import { cli } from "../../support/process.js";

let cloud: TestCloud;

beforeEach(async () => {
  cloud = await TestCloud.start();
  cloud.addSandbox("box");
  setDefaultBackend(cloud.choice);
});
afterEach(() => setDefaultBackend(null));

const capture = (name = "snap") => Snapshot.builder(name).fromSandbox("box");
const failureOf = (promise: Promise<unknown>) =>
  promise.then(
    () => expect.unreachable("it succeeded"),
    (error) => error,
  );
const codeOf = async (promise: Promise<unknown>) => (await failureOf(promise)).code;
const sent = (method: string) => cloud.seen.filter((request) => request.method === method);

/** The backend with short waits. */
const hasty = (timeouts = {}) =>
  cloudBackend(cloud.choice, { requestMs: 20_000, pauseMs: 1, operationMs: 20_000, ...timeouts });
const REQUEST = { name: "snap", source: { kind: "sandbox", name: "box" }, labels: [] } as const;

describe("create", () => {
  test("polls until the operation ends, and reports its phases", async () => {
    cloud.delays = ["queued", "in_progress"];
    const phases: string[] = [];
    const snap = await capture().create({ onProgress: ({ phase }) => phases.push(phase) });
    expect(phases).toEqual(["queued", "capturing"]);
    expect([snap.reference, snap.referenceKind]).toEqual([[...cloud.managed.keys()][0], "id"]);
    expect(sent("POST")[0].body).toEqual({ source_sandbox_id: cloud.sandboxes.get("box").id, name: "snap" });
  });

  test("sends each option, and gives a path on the host volume", async () => {
    const snap = await capture().destDir("/vol/é").label("__proto__", "1").force().recordIntegrity().create();
    expect([snap.reference, snap.referenceKind, snap.labels]).toEqual(["/vol/é/snap", "path", [["__proto__", "1"]]]);
    expect(sent("POST")[0].body).toMatchObject({ dest_dir: "/vol/é", force: true, record_integrity: true });
    expect((await Snapshot.open("/vol/é/snap/")).toJSON()).toEqual(snap.toJSON());
  });

  test("works with a service that takes only the request of msb 0.7", async () => {
    cloud.dialect = "0.7";
    expect((await capture().create()).name).toBe("snap");
    expect(cloud.managed.size).toBe(1);
  });

  test("keeps the service's reason when it refuses both requests", async () => {
    cloud.intercept(/^POST/, (response) => send(response, 400, { error: { message: "too many labels" } }), 1);
    await expect(capture().create()).rejects.toThrow(/too many labels.*msb 0\.7/);
  });

  test.each([
    [{ status: "failed", error: { code: "quota", message: "out of space" } }, "cloud", /op-1\) failed: out of space/],
    [{ status: "failed" }, "cloud", /op-1\) failed\./],
    [{ status: "failed", error: { code: "snapshot_already_exists" } }, "snapshot_already_exists", /--force/],
    [{ status: "succeeded" }, "cloud", /result/],
    [{ status: "paused" }, "cloud", /status/],
  ])("an operation that ends as %j is an error", async (operation, code, message) => {
    cloud.intercept(/operations/, (response) => send(response, 200, { id: "op-1", ...operation }));
    cloud.intercept(/^POST/, (response) => send(response, 202, { id: "op-1", status: "queued" }));
    expect(await failureOf(hasty().create(REQUEST))).toMatchObject({ code, message: expect.stringMatching(message) });
  });

  test("gives up on an operation that never ends, and says that it may go on", async () => {
    cloud.delays = Array(1000).fill("in_progress");
    await expect(hasty({ operationMs: 30 }).create(REQUEST)).rejects.toThrow(/took over.*may still finish/);
  });

  test("outlasts a passing fault while polling", async () => {
    cloud.intercept(/operations/, (response) => send(response, 502, "<h1>Bad Gateway</h1>"), 2);
    expect((await hasty().create(REQUEST)).name).toBe("snap");
  });

  test("stops polling with the signal's reason", async () => {
    const stop = new AbortController();
    const reason = new Error("enough");
    expect(await failureOf(capture().create({ signal: stop.signal, onProgress: () => stop.abort(reason) }))).toBe(
      reason,
    );
    expect(cloud.requests.filter((request) => request.includes("operations"))).toEqual([]);
  });

  test("tells a running sandbox from a taken name, though both are 409", async () => {
    cloud.addSandbox("box", "running");
    expect(await codeOf(capture().create())).toBe("sandbox_running");
  });
});

describe("finding", () => {
  test("list follows cursors past an empty page", async () => {
    cloud.pageSize = 2;
    const names = ["a", "b", "c", "d", "e"];
    for (const name of names) cloud.addSnapshot(name);
    cloud.intercept(/limit/, (response) => send(response, 200, { data: [], next_cursor: "a+b&=0" }), 1);
    expect((await Snapshot.list()).map((handle) => handle.name).toSorted()).toEqual(names);
    expect(cloud.seen).toHaveLength(4);
  });

  test("list refuses a cursor that comes round again", async () => {
    cloud.intercept(/limit/, (response) => send(response, 200, { data: [], next_cursor: "same" }));
    await expect(Snapshot.list()).rejects.toThrow(/does not end/);
  });

  test("a UUID is tried as an id, then as a name", async () => {
    const name = randomUUID();
    const { id } = cloud.addSnapshot(name).location;
    expect((await Snapshot.get(id)).name).toBe(name);
    expect((await Snapshot.get(name)).reference).toBe(id);
    await Snapshot.remove(name);
    expect(cloud.managed.size).toBe(0);
  });

  test("any name stays one segment of its route", async () => {
    const backend = hasty();
    const names = fc
      .string({ unit: fc.constantFrom(..."a?#%&+ .\\:é😀"), minLength: 1 })
      .filter((name) => name[0] !== ".");
    const property = fc.asyncProperty(names, async (name) => {
      const { digest } = cloud.addSnapshot(name);
      expect((await backend.get(name)).digest).toBe(digest);
    });
    await fc.assert(property, { seed: 1, numRuns: 40 });
    expect(await codeOf(Snapshot.builder("snap").fromSandbox("..").create())).toBe("invalid_argument");
  });

  test("a descriptor that does not match its digest damages that snapshot alone", async () => {
    cloud.addSnapshot("good");
    cloud.addSnapshot("changed").manifest.source_sandbox = "other";
    cloud.addSnapshot("broken").manifest = { schema: 1 };
    const damaged = (await Snapshot.list()).filter((handle) => handle.damage).map((handle) => handle.name);
    expect(damaged.toSorted()).toEqual(["broken", "changed"]);
    for (const name of damaged) expect(await codeOf(Snapshot.open(name))).toBe("snapshot_integrity");
    await Snapshot.remove("broken");
    expect(cloud.managed.size).toBe(2);
  });
});

describe("the host volume", () => {
  beforeEach(() => void cloud.addSnapshot("snap", { dest_dir: "/vol" }));

  test.each([
    ["a short disk", () => cloud.files.set("/vol/snap/upper.ext4", DISK_BYTES - 1)],
    ["no disk", () => cloud.files.delete("/vol/snap/upper.ext4")],
    ["a descriptor that is not JSON", () => cloud.files.set("/vol/snap/snapshot.json", "{")],
    [
      "a folder for a disk",
      () => cloud.files.delete("/vol/snap/upper.ext4") && cloud.files.set("/vol/snap/upper.ext4/inner", 1),
    ],
  ])("%s is damage", async (_, spoil) => {
    spoil();
    expect(await codeOf(Snapshot.open("/vol/snap"))).toBe("snapshot_integrity");
  });

  test.each([
    [404, {}],
    [405, {}],
    [200, { entries: [] }],
  ])("a folder whose listing gives %i %j is removed only by force", async (status, body) => {
    cloud.intercept(/^GET .*\/files$/, (response) => send(response, status, body), 2);
    expect(await codeOf(Snapshot.remove("/vol/snap"))).toBe("foreign_files");
    expect(sent("DELETE")).toEqual([]);
    await Snapshot.remove("/vol/snap", { force: true });
    expect(sent("DELETE")).toHaveLength(1);
  });

  test("remove deletes nothing but one snapshot", async () => {
    cloud.files.set("/vol/snap/notes.txt", "mine");
    cloud.files.set("./snapshot.json", cloud.files.get("/vol/snap/snapshot.json"));
    expect(await codeOf(Snapshot.remove("/vol", { force: true }))).toBe("snapshot_not_found");
    expect(await codeOf(Snapshot.remove("/vol/snap", { force: true }))).toBe("foreign_files");
    expect(await codeOf(Snapshot.remove("."))).toBe("foreign_files");
    expect(sent("DELETE")).toEqual([]);
  });
});

describe("faults", () => {
  test("a wrong key is reported at once", async () => {
    setDefaultBackend({ ...cloud.choice, apiKey: "wrong" });
    await expect(Snapshot.list()).rejects.toThrow(CloudAuthError);
    expect(cloud.seen).toHaveLength(1);
  });

  test.each([429, 500, 503])("a read is tried four times on %i, and is never taken for a miss", async (status) => {
    cloud.addSnapshot("snap");
    cloud.intercept(/^GET/, (response) => send(response, status, "busy"), 7);
    expect(await failureOf(hasty().get("snap"))).toMatchObject({ code: "cloud", status });
    expect((await hasty().get("snap")).name).toBe("snap");
    expect(cloud.seen).toHaveLength(8);
  });

  test("a read is repeated after a dropped connection", async () => {
    cloud.intercept(/^GET/, (response) => response.destroy(), 1);
    expect(await hasty().list({})).toEqual([]);
  });

  test.each([
    ["a 500", (response) => send(response, 500)],
    ["a dropped connection", (response) => response.destroy()],
  ])("a write is not repeated after %s", async (_, answer) => {
    cloud.intercept(/^(POST|DELETE)/, answer);
    await expect(hasty().create(REQUEST)).rejects.toThrow(/may have taken effect/);
    await expect(hasty().remove("snap", {})).rejects.toThrow(/may have taken effect/);
    expect([sent("POST").length, sent("DELETE").length]).toEqual([1, 1]);
  });

  test("a write is repeated after 429, no sooner than Retry-After asks", async () => {
    cloud.intercept(/^POST/, (response) => send(response, 429, "", { "retry-after": "1" }), 1);
    const started = performance.now();
    await hasty().create(REQUEST);
    expect(performance.now() - started).toBeGreaterThan(990);
    expect(cloud.managed.size).toBe(1);
  });

  test("a Retry-After of an hour is not waited for", async () => {
    cloud.intercept(/^GET/, (response) => send(response, 429, "", { "retry-after": "3600" }));
    expect(await failureOf(Snapshot.list())).toMatchObject({ status: 429 });
    expect(cloud.seen).toHaveLength(1);
  });

  test.each([
    ["before the headers", () => {}],
    ["in the body", (response) => response.writeHead(200).write('{"data":')],
  ])("a reply that stalls %s times out", async (_, answer) => {
    cloud.intercept(/^GET/, answer);
    await expect(hasty({ requestMs: 200 }).list({})).rejects.toThrow(/no full reply in 0.2 s/);
  });

  test.each([["<html>Sign in</html>"], [""], ["null"], ['{"data":{}}'], ['{"data":[{"name":"a"}]}'], [17 << 20]])(
    "the reply %j is refused",
    async (body) => {
      cloud.intercept(/^GET/, (response) => send(response, 200, typeof body === "number" ? " ".repeat(body) : body));
      await expect(Snapshot.list()).rejects.toThrow(typeof body === "number" ? /16 MiB/ : /is not valid/);
    },
  );

  test("an abort ends a request in flight", async () => {
    const stop = new AbortController();
    cloud.intercept(/^DELETE/, () => stop.abort());
    expect(await failureOf(Snapshot.remove("snap", { signal: stop.signal }))).toBe(stop.signal.reason);
  });

  test("a redirect is not followed", async () => {
    const elsewhere = await TestCloud.start();
    cloud.intercept(/^GET/, (response) => send(response, 307, "", { location: `${elsewhere.url}/v1/snapshots` }));
    await expect(Snapshot.list()).rejects.toThrow(/Redirects are not followed/);
    expect(elsewhere.seen).toEqual([]);
  });

  test.each([
    [401, { error: { code: API_KEY, message: `bad key ${API_KEY}\u001b[2J` } }],
    [400, `${"x".repeat(290)}${API_KEY}`],
    [200, { data: API_KEY }],
  ])("a %i reply that echoes the key does not get it printed", async (status, body) => {
    cloud.intercept(/^GET/, (response) => send(response, status, body));
    const error = await failureOf(Snapshot.list());
    expect(error).toBeInstanceOf(CloudError);
    expect(inspect(error, { depth: null, showHidden: true })).not.toContain(API_KEY.slice(0, 9));
    expect(error.message).not.toContain("\u001b");
  });

  test("a snapshot does not show the key", async () => {
    expect(inspect(await capture().create(), { depth: null, showHidden: true, getters: true })).not.toContain(API_KEY);
  });
});

test("what needs local files is unsupported, and sends nothing", async () => {
  const snap = await capture().create();
  const handle = await Snapshot.get("snap");
  const out = `${tempDir()}/out.tar.zst`;
  cloud.seen = [];
  const calls = [
    Snapshot.listDir("/vol"),
    Snapshot.reindex(),
    Snapshot.save("snap", out),
    Snapshot.load(out),
    snap.saveTo(out),
    handle.saveTo(out),
    snap.verify(),
    capture().resumable().create(),
    capture().exact().create(),
    capture().parent(snap).create(),
    Snapshot.builder("disk").fromDisk(out, "alpine").create(),
  ];
  expect(await Promise.all(calls.map(codeOf))).toEqual(calls.map(() => "unsupported"));
  expect(cloud.seen).toEqual([]);
});

test("an object keeps its backend when the default changes", async () => {
  await capture().create();
  const handle = await Snapshot.get("snap");
  setDefaultBackend("local");
  expect(await Snapshot.list()).toEqual([]);
  expect(await codeOf((await handle.open()).verify())).toBe("unsupported");
  await handle.remove();
  expect(cloud.managed.size).toBe(0);
});

test("the CLI works on the cloud that the environment chooses", async () => {
  const env = { MSB_BACKEND: "cloud", MSB_API_URL: cloud.url, MSB_API_KEY: API_KEY };
  const run = (...args: string[]) => cli(args, { env });
  expect(await run("create", "snap", "--from", "box")).toMatchObject({ status: 0 });
  const { digest } = [...cloud.managed.values()][0];
  expect(JSON.parse((await run("list", "--json")).stdout)).toMatchObject([{ name: "snap", digest }]);
  expect((await run("inspect", "snap")).stdout).toContain(digest);
  cloud.seen = [];
  for (const args of [
    ["verify", "snap"],
    ["verify", "--all"],
    ["save", "snap", "-"],
    ["tree"],
    ["files", "snap"],
    ["prune", "--keep-last", "1"],
  ]) {
    expect(await run(...args)).toMatchObject({ status: 1, stderr: expect.stringContaining("does not support") });
  }
  expect(cloud.seen).toEqual([]);
  expect(await run("remove", "snap")).toMatchObject({ status: 0 });
  expect(await run("remove", "snap")).toMatchObject({ status: 3 });
});
