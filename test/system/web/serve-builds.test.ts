import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { ensure, Workspace } from "../../../src/sdk/index.js";
import { gate, useFakeBuilder, writeProfile } from "../../support/fake-builder.js";
import { makeRepo } from "../../support/git.js";
import { currentHome } from "../../support/home.js";
import { serve } from "../../support/serve.js";

const until = (condition) => vi.waitUntil(condition, { timeout: 60_000 });
const builders = () => {
  const folder = join(currentHome(), "sandboxes");
  return existsSync(folder) ? readdirSync(folder) : [];
};

async function serveWorkspace(setupScript: string) {
  useFakeBuilder();
  const profile = writeProfile({});
  const repos = [{ provider: "git", repo: makeRepo("api", { "AGENTS.md": "Run the tests." }) }];
  await Workspace.create({ name: "api", repos, setupScript });
  const server = await serve(["--profile", profile]);
  const build = (body?: object) => server.call("POST", "/workspaces/api/build", body);
  const log = async () => (await server.send("/workspaces/api/log")).text();
  return { ...server, profile, build, log };
}

test("a build outlives its follower, and its log is followed, replayed, and kept for the next server", async () => {
  const step = gate();
  const { build, log, get, send, stop, profile } = await serveWorkspace(`echo before; ${step.script}; echo after`);
  expect(await log()).toBe("");
  expect(await get("/workspaces/api/status")).toMatchObject({ fresh: false, reason: "cache_miss" });
  expect(await build()).toMatchObject({ status: 202, body: { state: "running" } });
  expect(await build()).toMatchObject({ status: 409, body: { error: { code: "build_running" } } });

  let seen = "";
  for await (const chunk of (await send("/workspaces/api/log")).body)
    if ((seen += Buffer.from(chunk)).includes("\nbefore\n")) break;
  const following = await send("/workspaces/api/log");
  expect((await get("/workspaces/api")).build.state).toBe("running");
  step.open();
  const whole = await following.text();
  expect(whole).toContain("\nbefore\nafter\n");
  expect(await log()).toBe(whole);

  const { snapshot } = await Workspace.get("api");
  expect(await get("/workspaces/api")).toMatchObject({
    build: { state: "succeeded", error: null },
    snapshot: { id: snapshot.digest, generatedAt: snapshot.builtAt, buildDurationMs: snapshot.buildDurationMs },
  });
  expect(await get("/workspaces/api/status")).toMatchObject({ fresh: true });
  expect(await get("/workspaces/api/instructions")).toEqual({
    instructions: [{ directory: "/workspace/repos/api", text: "Run the tests.", truncated: false }],
  });
  expect((await stop()).stderr).toMatch(/^Open that link.*\n$/);
  expect(await (await (await serve(["--profile", profile])).send("/workspaces/api/log")).text()).toContain("\nafter\n");
});

test("a failed build keeps the end of a long log, until another program builds the Workspace", async () => {
  const { build, log, get, profile } = await serveWorkspace(`seq -f '%0999.0f' 3000; echo no such tool; exit 3`);
  await build();
  await log();
  const replayed = await log();
  expect(replayed.length).toBeGreaterThanOrEqual(2 ** 20);
  expect(replayed).toContain("03000\nno such tool\n");
  expect(replayed.length).toBeLessThan(2.1 * 2 ** 20);
  expect(await get("/workspaces/api")).toMatchObject({
    snapshot: null,
    build: { state: "failed", error: { code: "build_failed", message: expect.stringContaining("status 3") } },
  });

  await Workspace.update("api", { name: "api", repos: (await Workspace.get("api")).repos, setupScript: "echo mended" });
  await ensure(profile, { workspace: "api" });
  expect((await get("/workspaces/api")).build).toMatchObject({ state: "succeeded", current: true });
  expect(await log()).toContain("\nmended\n");
});

test("a build ends when another program removes its Workspace", async () => {
  const step = gate();
  await (await serveWorkspace(step.script)).build();
  await until(step.reached);
  expect(builders()).toHaveLength(1);
  await Workspace.remove("api");
  await until(() => builders().length === 0);
});

test.each([
  ["cancelling it", async ({ call }) => (await call("DELETE", "/workspaces/api/build")).body, { state: "cancelled" }],
  ["deleting the Workspace", async ({ call }) => (await call("DELETE", "/workspaces/api")).body, { deleted: true }],
  ["stopping the server", ({ stop }) => stop(), { signal: "SIGTERM" }],
])("%s ends a build and leaves no builder", async (_, end, outcome) => {
  const step = gate();
  const server = await serveWorkspace(step.script);
  await server.build();
  await until(step.reached);
  expect(builders()).toHaveLength(1);
  expect(await end(server)).toMatchObject(outcome);
  expect(builders()).toEqual([]);
});
