import { readFileSync, rmSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { diffSnapshots, listFiles, readFile, Snapshot, Workspace } from "../../../src/sdk/index.js";
import { diskOf, makeSnapshot, PINNED_IMAGE } from "../../support/disks.js";
import { guestDisk } from "../../support/ext4.js";
import { cli, cliJson } from "../../support/process.js";
import { serve } from "../../support/serve.js";

const RECIPE = { name: "api", repos: [{ provider: "github", repo: "acme/api" }] };

test("a route refuses what it does not take, and changes nothing", async () => {
  const before = await Workspace.create(RECIPE);
  await makeSnapshot("s");
  const server = await serve();
  for (const [method, path, body] of [
    ["DELETE", "/workspaces/api?revison=7"],
    ["DELETE", "/workspaces/api?revision=1&revision=7"],
    ["DELETE", "/workspaces/api", { revision: 7 }],
    ["PUT", "/workspaces/api?revision=7", RECIPE],
    ["PUT", "/workspaces/api", { ...RECIPE, revision: "7" }],
    ["PUT", "/workspaces/api", { ...RECIPE, setup_script: "make" }],
    ["POST", "/workspaces/api/build?force=true"],
    ["POST", "/workspaces/api/build", { force: "yes" }],
    ["POST", "/workspaces/api/build", []],
    ["GET", "/workspaces/api?log=yes"],
    ["DELETE", "/snapshots/s?force=true"],
    ["DELETE", "/snapshots/s", { descendants: true }],
    ["GET", "/remote?remote=/elsewhere"],
    ["GET", "/snapshots?label=a"],
    ["GET", "/snapshots/s/diff?form=s"],
    ["GET", "/snapshots/s/files?dir=/etc"],
    ["POST", "/snapshots/s/verify", { strict: true }],
    ["POST", "/snapshots/s/downloads", { path: 1 }],
  ]) {
    const refusal = { status: 400, body: { error: { code: "invalid_argument" } } };
    expect(await server.call(method, path, body), `${method} ${path}`).toMatchObject(refusal);
  }
  expect(await Workspace.list()).toEqual([before]);
});

test("the calls that read files refuse an option that they do not take", async () => {
  for (const call of [listFiles, readFile, diffSnapshots])
    await expect(call("a", "b", { deep: 1 })).rejects.toMatchObject({ code: "invalid_argument" });
});

test("damaged, too new and unreadable are three answers", async () => {
  truncateSync(diskOf(await makeSnapshot("damaged")), 1);
  const newer = join((await makeSnapshot("too_new")).path, "snapshot.json");
  writeFileSync(newer, readFileSync(newer, "utf8").replace('"schema":1', '"schema":2'));
  // Even root cannot read through a loop of links.
  const locked = join((await makeSnapshot("unreadable")).path, "snapshot.json");
  rmSync(locked);
  symlinkSync(locked, locked);

  const server = await serve();
  for (const [name, status, code] of [
    ["damaged", 422, "snapshot_integrity"],
    ["too_new", 501, "unsupported"],
    ["unreadable", 500, "storage"],
  ]) {
    expect(await server.get(`/snapshots/${name}`)).toMatchObject({ condition: name });
    expect(await server.call("GET", `/snapshots/${name}/files`)).toMatchObject({ status, body: { error: { code } } });
    expect(await server.call("POST", `/snapshots/${name}/verify`)).toMatchObject({ status, body: { error: { code } } });
  }
});

test("equal disks on different images differ, however they are compared", async () => {
  const disk = guestDisk("clean");
  const other = `localhost/other:1@sha256:${"cd".repeat(32)}`;
  const twin = PINNED_IMAGE.replace("tiny", "renamed");
  const [a, b] = await Promise.all(
    Object.entries({ a: PINNED_IMAGE, b: other, twin }).map(([name, image]) =>
      Snapshot.builder(name).fromDisk(disk, image).create(),
    ),
  );
  const images = {
    before: { ref: a.imageRef, digest: a.imageManifestDigest },
    after: { ref: b.imageRef, digest: `sha256:${"cd".repeat(32)}` },
  };
  const changes = [{ path: "/", change: "changed", images }];
  expect(await diffSnapshots(a, b)).toMatchObject(changes);
  expect(await cliJson(["diff", "a", "b"])).toMatchObject(changes);
  expect(await (await serve()).get("/snapshots/b/diff?from=a")).toMatchObject({ changes });
  expect(await cli(["diff", "a", "b"])).toMatchObject({
    stdout: expect.stringContaining("images differ"),
    stderr: expect.stringContaining("Only what the guest wrote"),
  });
  expect(await diffSnapshots("a", "twin")).toEqual([]);
});
