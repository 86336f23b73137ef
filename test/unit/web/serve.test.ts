import { once } from "node:events";
import { cpSync, renameSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { describe, expect, test, vi } from "vitest";
import { listFiles, Snapshot, Workspace } from "../../../src/sdk/index.js";
import { diskOf, flipBit, makeSnapshot } from "../../support/disks.js";
import { currentHome, fixture, tempDir } from "../../support/home.js";
import { cli } from "../../support/process.js";
import { serve, type Server, slowToVerify } from "../../support/serve.js";

const RECIPE = { name: "api", repos: [{ provider: "github", repo: "acme/api" }], setupScript: "make" };
const EVENTS = { accept: "application/x-ndjson" };
const refusal = (status: number, code: string) => ({ status, body: { error: { code } } });
const until = (condition) => vi.waitUntil(condition, { timeout: 20_000 });

/** Creates a Workspace with headers that `fetch` would not send. */
async function post({ origin, token }: Server, headers: object, body = JSON.stringify(RECIPE)) {
  const options = { method: "POST", headers: { authorization: `Bearer ${token}`, ...headers } };
  const sent = request(`${origin}/api/workspaces`, options).on("error", () => {});
  const [response] = await once(sent.end(body), "response");
  return { status: response.statusCode, body: await json(response) };
}

describe("the command", () => {
  test("prints a link with a new token each time, and stops on a signal with a request under way", async () => {
    await slowToVerify("slow");
    const [first, second] = [await serve(), await serve()];
    expect(first.link).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/#token=[\w-]{43}$/);
    expect(second.token).not.toBe(first.token);

    const verifying = await first.send("/snapshots/slow/verify", { method: "POST", headers: EVENTS });
    expect(await first.stop("SIGINT")).toMatchObject({
      signal: "SIGINT",
      stdout: `${first.link}\n`,
      stderr: "Open that link. Ctrl-C stops the server and its builds.\n",
    });
    await expect(verifying.text()).rejects.toThrow();
  });

  test("a link's token works until it is traded, once, for the lasting one, and then a new link is printed", async () => {
    const { send, stop, token } = await serve();
    const trades = await Promise.all([1, 2, 3].map(() => send("/session", { method: "POST" })));
    expect(trades.map(({ status }) => status).toSorted()).toEqual([200, 401, 401]);
    const lasting = (await trades.find(({ ok }) => ok).json()).token;
    expect((await send("/snapshots")).status).toBe(401);
    expect((await send("/snapshots", { headers: { authorization: `Bearer ${lasting}` } })).status).toBe(200);
    const { stdout, stderr } = await stop();
    expect(stderr).toMatch(/To sign in again, open http:\S+#token=[\w-]{43}\n$/);
    expect(stderr).not.toContain(token);
    expect(stdout + stderr).not.toContain(lasting);
  });

  test("takes MSBSNAP_TOKEN and never prints it", async () => {
    const server = await serve([], { env: { MSBSNAP_TOKEN: "my.own/token==" } });
    expect(await server.get("/workspaces")).toEqual({ workspaces: [] });
    const { stdout, stderr } = await server.stop();
    expect(stdout + stderr).not.toContain("my.own");
  });

  test("says why it cannot start", async () => {
    const { port } = new URL((await serve()).origin);
    const cases = [
      [["--port", port], {}, 1, `Port ${port} is in use. Choose another with --port`],
      [["--port", "65536"], {}, 2, "from 0 to 65535"],
      [["--port", "0", "--profile", "absent.json"], {}, 3, "absent.json"],
      [["--port", "0"], { MSBSNAP_TOKEN: "two words" }, 1, "MSBSNAP_TOKEN cannot be sent"],
    ];
    for (const [flags, env, status, text] of cases)
      expect(await cli(["serve", ...flags], { env })).toMatchObject({ status, stderr: expect.stringContaining(text) });
  });
});

describe("guards", () => {
  test("the API answers only to the token in the header", async () => {
    const server = await serve();
    const { origin, token } = server;
    for (const authorization of ["", token, "Bearer", `Bearer ${token}x`, `Bearer ${token.slice(1)}`, `Basic ${token}`])
      expect(await post(server, { authorization })).toMatchObject(refusal(401, "unauthorized"));
    for (const path of ["/api", "/api/snapshots", "/%61pi/snapshots", `/api/workspaces?token=${token}`, "/api/absent"])
      expect((await fetch(origin + path, { headers: { cookie: `token=${token}` } })).status, path).toBe(401);
    expect(await Workspace.list()).toEqual([]);
    expect(await server.call("GET", "/absent")).toMatchObject(refusal(404, "not_found"));
  });

  test("another Host or Origin is refused even with the token, and a forwarded port is not", async () => {
    const server = await serve();
    for (const host of ["site.test", "localhost.site.test", "127.0.0.1.site.test:80"])
      expect(await post(server, { host })).toMatchObject(refusal(403, "forbidden_host"));
    for (const origin of ["http://site.test", "null", "http://127.0.0.1:1", server.origin.replace("http", "https")])
      expect(await post(server, { origin })).toMatchObject(refusal(403, "forbidden_origin"));
    expect(await Workspace.list()).toEqual([]);
    expect((await post(server, { host: "localhost:9000", origin: "http://localhost:9000" })).status).toBe(201);
  });

  test("a body past the limit is refused, announced or not, and the largest recipe is not", async () => {
    const server = await serve();
    const tooLarge = refusal(413, "limit_exceeded");
    expect(await post(server, { "content-length": 2 ** 30 }, "{")).toMatchObject(tooLarge);
    expect(await post(server, { "transfer-encoding": "chunked" }, " ".repeat(2 ** 20 + 1))).toMatchObject(tooLarge);
    const largest = JSON.stringify({ ...RECIPE, setupScript: "\u0001".repeat(65536) });
    expect((await post(server, { "transfer-encoding": "chunked" }, largest)).status).toBe(201);
  });

  test("pages, data and refusals all carry the strict headers", async () => {
    const { origin, send } = await serve();
    const paths = ["/", "/system/workspaces", "/snapshots/x/files", "/main.js", "/api/snapshots", "/cli.js"];
    const responses = [...(await Promise.all(paths.map((path) => fetch(origin + path)))), await send("/snapshots")];
    expect(responses.map(({ status }) => status)).toEqual([200, 200, 200, 200, 401, 404, 200]);
    for (const { headers } of responses) {
      expect(Object.fromEntries(headers)).toMatchObject({
        "content-security-policy": expect.stringMatching(/^default-src 'none'; script-src 'self';.*ancestors 'none'/),
        "referrer-policy": "no-referrer",
        "x-content-type-options": "nosniff",
        "cache-control": "no-store",
      });
    }
  });
});

describe("Workspaces", () => {
  test("are created, read, replaced and deleted, with 409 for a taken name or a stale revision", async () => {
    const { call, get } = await serve();
    const created = await call("POST", "/workspaces", RECIPE);
    expect(created).toMatchObject({
      status: 201,
      body: { name: "api", revision: 1, repos: [{ checkoutPath: "repos/api" }], snapshot: null, build: null },
    });
    const path = `/workspaces/${created.body.id}`;
    expect(await call("POST", "/workspaces", RECIPE)).toMatchObject(refusal(409, "workspace_name_taken"));
    expect(await get("/workspaces")).toEqual({ workspaces: [created.body] });

    const renamed = { ...created.body, name: "backend" };
    expect(await call("PUT", path, renamed)).toMatchObject({ status: 200, body: { name: "backend", revision: 2 } });
    expect(await call("PUT", path, { ...renamed, name: "lost" })).toMatchObject(refusal(409, "stale_revision"));
    expect(await call("DELETE", `${path}?revision=1`)).toMatchObject(refusal(409, "stale_revision"));
    expect(await call("DELETE", `${path}?revision=`)).toMatchObject(refusal(400, "invalid_argument"));
    expect(await get("/workspaces/backend")).toMatchObject({ id: created.body.id, revision: 2 });

    expect(await call("DELETE", `${path}?revision=2`)).toEqual({ status: 200, body: { deleted: true } });
    for (const [method, body] of [["GET"], ["PUT", RECIPE], ["DELETE"]])
      expect(await call(method, path, body)).toMatchObject(refusal(404, "workspace_not_found"));
  });

  test("a build that fails before its first step says why, until the cause is gone", async () => {
    const cwd = tempDir();
    const { call, get, send } = await serve([], { cwd });
    await call("POST", "/workspaces", RECIPE);
    await call("POST", "/workspaces/api/build");
    expect(await (await send("/workspaces/api/log")).text()).toMatch(/^There is no file .*msbsnap\.json/);
    expect((await get("/workspaces/api")).build).toMatchObject({ state: "failed", current: true });
    writeFileSync(join(cwd, "msbsnap.json"), '{"image": "localhost/absent:1"}');
    expect(await get("/workspaces/api")).toMatchObject({ build: null, error: null, status: { fresh: false } });
  });

  test("a bad body is named and changes nothing, and a byte-order mark is no fault", async () => {
    const server = await serve();
    const edited = (change: object) => JSON.stringify({ ...RECIPE, ...change });
    const cases = [
      ["", "name"],
      ["null", "Object"],
      ["{\n,", "line 2"],
      ['{"name":"a","name":"b"}', "repeated"],
      [edited({ script: "make" }), 'unknown key "script"'],
      [edited({ revision: "1" }), "revision"],
      [edited({ repos: [{ provider: "github", repo: "api" }] }), "owner/name"],
    ];
    for (const [body, text] of cases) {
      const error = { code: "invalid_argument", message: expect.stringContaining(text) };
      expect(await post(server, {}, body)).toMatchObject({ status: 400, body: { error } });
    }
    expect(await Workspace.list()).toEqual([]);
    expect((await post(server, {}, `\uFEFF${edited({})}\r\n`)).status).toBe(201);
  });
});

describe("snapshots", () => {
  test("each has an id, even a copy or a damaged one, and an id does not pass to a successor", async () => {
    const base = await makeSnapshot("base");
    await makeSnapshot("app", undefined, (builder) => builder.parent(base));
    const { path } = await makeSnapshot("twin");
    cpSync(path, `${path}-copy`, { recursive: true });
    writeFileSync(join((await makeSnapshot("broken")).path, "snapshot.json"), "{");
    const { call, get } = await serve();

    const { snapshots } = await get("/snapshots");
    const byName = Object.fromEntries(snapshots.map((each) => [each.name, each]));
    expect(new Set(snapshots.map(({ id }) => id)).size).toBe(5);
    expect(byName.app).toMatchObject({ parentId: byName.base.id, parent: base.digest });
    for (const ref of ["base", base.digest, byName.base.id])
      expect(await get(`/snapshots/${ref}`)).toMatchObject({ id: byName.base.id, reference: base.path });
    expect(await call("POST", `/snapshots/${byName.broken.id}/verify`)).toMatchObject(
      refusal(422, "snapshot_integrity"),
    );

    expect((await call("DELETE", `/snapshots/${byName.broken.id}`)).body).toEqual({ removed: [byName.broken.id] });

    await makeSnapshot("twin", undefined, (builder) => builder.force());
    expect(await call("DELETE", `/snapshots/${byName.twin.id}`)).toMatchObject(refusal(404, "snapshot_not_found"));
    expect(await call("GET", `/snapshots/${byName.twin.id}`)).toMatchObject(refusal(404, "snapshot_not_found"));
  });

  test("no route takes a path of this machine for a snapshot", async () => {
    const folder = tempDir();
    const outside = join(folder, "outside");
    renameSync((await makeSnapshot("outside")).path, outside);
    cpSync(fixture("0.6.6-plain.tar.zst"), join(folder, "archive"));
    await makeSnapshot("base");
    const { call } = await serve([], { cwd: folder });
    for (const ref of [outside, "./outside", "archive", `../../..${outside}`, "~"].map(encodeURIComponent)) {
      const calls = [
        ...["", "/files", "/space", "/folder", "/find?glob=a", "/file?path=/a", "/diff?from=base"].map((route) =>
          call("GET", `/snapshots/${ref}${route}`),
        ),
        call("GET", `/snapshots/base/patch?path=/a&from=${ref}`),
        call("DELETE", `/snapshots/${ref}`),
        call("PUT", `/snapshots/${ref}/pin`),
        call("PUT", `/snapshots/${ref}/name`, { name: "inside" }),
        call("GET", `/snapshots/base/diff?from=${ref}`),
        call("POST", `/snapshots/${ref}/verify`),
        call("POST", `/snapshots/${ref}/downloads`, { path: "/a" }),
      ];
      for (const answer of await Promise.all(calls)) expect(answer).toMatchObject(refusal(404, "snapshot_not_found"));
    }
  });

  test("a removal that would take a pinned, an unnamed or an uncertain snapshot takes none", async () => {
    const base = await makeSnapshot("base");
    const app = await makeSnapshot("app", undefined, (builder) => builder.parent(base));
    const { call, get } = await serve();
    const descendants = [(await get("/snapshots/app")).id];
    expect(await call("DELETE", "/snapshots/base")).toMatchObject(refusal(409, "snapshot_has_children"));
    expect(await call("PUT", "/snapshots/base/pin")).toMatchObject({ body: { pinned: true } });
    expect(await call("DELETE", "/snapshots/base", { descendants })).toMatchObject(refusal(409, "snapshot_pinned"));
    await call("DELETE", "/snapshots/base/pin");
    expect(await call("PUT", "/snapshots/base/name", { name: "app" })).toMatchObject(
      refusal(409, "snapshot_already_exists"),
    );
    cpSync(base.path, `${base.path}-copy`, { recursive: true });
    expect(await call("DELETE", `/snapshots/${base.digest}`)).toMatchObject(refusal(400, "invalid_argument"));
    expect(await Snapshot.list()).toHaveLength(3);

    expect((await call("DELETE", "/snapshots/base", { descendants })).body.removed).toHaveLength(1);
    expect((await Snapshot.get("app")).digest).toBe(app.digest);
    expect((await call("DELETE", "/snapshots/base-copy", { descendants })).body.removed).toHaveLength(2);
    expect(await Snapshot.list()).toEqual([]);
  });

  test("verify reports progress and then the result, or the damage", async () => {
    const snapshot = await makeSnapshot("base");
    const { call, send } = await serve();
    const events = async () => {
      const response = await send("/snapshots/base/verify", { method: "POST", headers: EVENTS });
      return (await response.text())
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));
    };
    const sound = await events();
    expect(sound[0].progress).toMatchObject({ phase: "verifying" });
    expect(sound.at(-1).result).toMatchObject({ status: "verified" });

    flipBit(diskOf(snapshot));
    expect((await events()).at(-1).error).toMatchObject({ code: "snapshot_integrity" });
    expect(await call("POST", "/snapshots/base/verify")).toMatchObject(refusal(422, "snapshot_integrity"));
  });

  test.each([{}, EVENTS])("verify stops, silently, when a client that sent %o leaves", async (headers) => {
    await slowToVerify("slow");
    const server = await serve();
    const client = new AbortController();
    server.send("/snapshots/slow/verify", { method: "POST", headers, signal: client.signal }).catch(() => {});
    await until(server.holdsDisk);
    client.abort();
    await until(() => !server.holdsDisk());
    expect((await server.stop()).stderr).toMatch(/^Open that link.*\n$/);
  });

  test("a real guest's files are listed, compared, and downloaded once with a ticket", async () => {
    await Snapshot.load(fixture("0.6.18-clean.tar.zst"), undefined, { name: "clean" });
    await Snapshot.load(fixture("0.6.18-crashed.tar.zst"), undefined, { name: "crashed" });
    const { origin, call, get, send, holdsDisk } = await serve();

    expect((await get("/snapshots/clean/files?path=/data")).files).toMatchObject([
      { path: "/data/link", type: "symlink", target: "/root/hello.txt" },
      { path: "/data/sub", type: "directory" },
    ]);
    expect(await (await send("/snapshots/clean/file?path=/data/link")).text()).toMatch(/^hello/);
    expect((await send("/snapshots/clean/file?path=/data/link", { method: "HEAD" })).status).toBe(200);
    expect(await call("GET", "/snapshots/clean/file?path=/data")).toMatchObject(refusal(400, "invalid_argument"));
    const hostFile = `/../../..${currentHome()}/snapshots/clean/snapshot.json`;
    expect(await call("GET", `/snapshots/clean/file?path=${hostFile}`)).toMatchObject(refusal(404, "file_not_found"));

    expect((await get("/snapshots/crashed/diff?from=clean")).changes).toContainEqual(
      expect.objectContaining({ path: "/root/synced.txt", change: "added", type: "file", sizeBefore: null }),
    );
    expect(await call("GET", "/snapshots/clean/diff")).toMatchObject(refusal(400, "invalid_argument"));

    const offer = (path: string) => call("POST", "/snapshots/clean/downloads", { path });
    expect(await offer("/absent")).toMatchObject(refusal(404, "file_not_found"));
    expect(await offer("/data")).toMatchObject(refusal(400, "invalid_argument"));
    const whiteout = (await listFiles("clean")).find(({ type }) => type === "whiteout");
    expect(await offer(whiteout.path)).toMatchObject(refusal(404, "file_not_found"));
    expect((await get(`/snapshots/clean/files?path=${whiteout.path}`)).files).toMatchObject([{ type: "whiteout" }]);
    const { url } = (await offer("/root/hello.txt")).body;
    const download = await fetch(origin + url);
    expect(download.headers.get("content-disposition")).toBe("attachment; filename*=UTF-8''hello.txt");
    expect(await download.text()).toMatch(/^hello/);
    expect((await fetch(origin + url)).status).toBe(404);
    await until(() => !holdsDisk());
  });
});
