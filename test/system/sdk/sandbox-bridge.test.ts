import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { afterEach, describe, expect, test } from "vitest";
import { Sandbox, setDefaultBackend, Snapshot } from "../../../src/sdk/index.js";
import { TestCloud } from "../../support/cloud.js";
import { fixture, ROOT, tempDir, useHome } from "../../support/home.js";
import { IMAGE, msb, stoppedSandbox } from "../../support/msb.js";
import { must, run } from "../../support/process.js";
import { MICROSANDBOX_MODULES, nativeModule, useMicrosandbox } from "../../support/vm.js";

useMicrosandbox();
afterEach(() => setDefaultBackend(null));

const offline = (name: string) => Sandbox.builder(name).pullPolicy("never").disableNetwork();
const expectCode = (promise: Promise<unknown>, code: string) => expect(promise).rejects.toMatchObject({ code });

async function baseSnapshot() {
  await stoppedSandbox("box");
  return (await Sandbox.get("box")).snapshot("base");
}

describe("with the real package, short of booting", () => {
  test("snapshot() is ours on a handle, however that was reached", async () => {
    await stoppedSandbox("box");
    const handle = await Sandbox.get("box");
    const handles = [
      handle,
      await handle.refresh(),
      await handle.waitForStatus("stopped"),
      (await Sandbox.list()).sandboxes[0],
      (await Sandbox.listWith((list) => list.limit(1))).sandboxes[0],
    ];
    for (const [index, each] of handles.entries()) expect(await each.snapshot(`s${index}`)).toBeInstanceOf(Snapshot);
    expect(handle).toMatchObject({ name: "box", status: "stopped" });
    expect(handle.config().name).toBe("box");
  });

  test("a handle does not capture a later sandbox of the same name", async () => {
    await stoppedSandbox("box");
    const handle = await Sandbox.get("box");
    await Sandbox.remove("box");
    await expectCode(Sandbox.get("box"), "sandbox_not_found");
    await stoppedSandbox("box");
    await expect(handle.snapshot("late")).rejects.toThrow(/replaced/);
  });

  test("fromSnapshot takes every kind of reference", async () => {
    const snap = await baseSnapshot();
    const [listed] = await Snapshot.list();
    for (const ref of ["base", snap.path, snap.digest, snap.digest.slice(0, 19), snap, listed]) {
      const config = await offline("child").fromSnapshot(ref).cpus(2).build();
      expect(config).toMatchObject({ manifestDigest: snap.imageManifestDigest });
      expect(Object.values(config.labels)).toEqual([snap.digest]);
    }
  });

  test("a mistake is reported before any sandbox is made or replaced", async () => {
    const snap = await baseSnapshot();
    const replacing = () => offline("box").replace();
    await expectCode(replacing().fromSnapshot("absent").create(), "snapshot_not_found");
    await expectCode(replacing().image(IMAGE).fromSnapshot(snap).create(), "invalid_argument");
    await expectCode(replacing().fromSnapshot(snap).image(IMAGE).createWithPullProgress(), "invalid_argument");
    expect(() => replacing().fromSnapshot(undefined)).toThrow(/No snapshot was named/);
    await Snapshot.builder("base").fromSandbox("box").force().create();
    await expectCode(replacing().fromSnapshot(snap).create(), "snapshot_not_found");
    expect((await Sandbox.list()).sandboxes).toMatchObject([{ name: "box" }]);
  });

  test("a snapshot whose image is not cached says so", async () => {
    const snap = await baseSnapshot();
    useHome();
    await expectCode(offline("child").fromSnapshot(snap).create(), "image_not_found");
  });

  test("a snapshot in msb 0.7's format says how to convert it", async () => {
    await msb(["snapshot", "load", fixture("0.7.2-plain.msb")], "0.7.2");
    const [handle] = await Snapshot.list();
    useHome();
    await expect(offline("child").fromSnapshot(handle.path).create()).rejects.toThrow(/msbsnap save/);
  });

  test("the package follows our choice of backend, and a handle keeps its own", async () => {
    const cloud = await TestCloud.start();
    cloud.addSandbox("far");
    setDefaultBackend(cloud.choice);
    const handle = await Sandbox.get("far");
    await expect(offline("child").fromSnapshot("snap").create()).rejects.toThrow(/Sandbox\.restore/);
    setDefaultBackend("local");
    expect((await Sandbox.list()).sandboxes).toEqual([]);
    const snap = await handle.snapshot("snap");
    expect([handle.backendKind, snap.referenceKind]).toEqual(["cloud", "id"]);
    await expectCode(offline("child").fromSnapshot(snap).create(), "unsupported");
  });

  test("a backend chosen on the package alone is not silently overridden", async () => {
    const cloud = await TestCloud.start();
    await Sandbox.list();
    const microsandbox = createRequire(import.meta.url)("microsandbox");
    await microsandbox.withDefaultBackend(cloud.choice, () => expectCode(Sandbox.list(), "config"));
    expect(cloud.seen).toEqual([]);
  });
});

describe("in a user's project", () => {
  /** A project with msbsnap installed, and no microsandbox. */
  function project(files: Record<string, string>) {
    const dir = tempDir();
    const modules = join(dir, "node_modules");
    cpSync(join(ROOT, "dist"), join(modules, "msbsnap/dist"), { recursive: true });
    cpSync(join(ROOT, "package.json"), join(modules, "msbsnap/package.json"));
    for (const name of readdirSync(join(ROOT, "node_modules"))) {
      symlinkSync(join(ROOT, "node_modules", name), join(modules, name));
    }
    for (const [name, content] of Object.entries({ "package.json": '{"type":"module"}', ...files })) {
      mkdirSync(join(dir, name, ".."), { recursive: true });
      writeFileSync(join(dir, name), content);
    }
    return dir;
  }

  const BOOT = `import { Sandbox } from "msbsnap";
    try { await Sandbox.builder("w").fromSnapshot("base").create(); } catch (e) { console.log(e.code, e.message); }`;
  const boot = (files = {}) =>
    must(process.execPath, ["main.js"], { cwd: project({ "main.js": BOOT, ...files }), env: { NODE_PATH: "" } });

  test("without the package, the error says how to install it", async () => {
    expect(await boot()).toMatch(/^runtime_missing .*npm install microsandbox/);
  });

  test("without its native part, the error says how to install that", async () => {
    const files = { "node_modules/microsandbox/index.js": 'require("@superradcompany/absent");' };
    expect(await boot(files)).toMatch(/^runtime_missing .*npm install --force @superradcompany/);
  });

  test("with 0.7's builder, the error shows the call to use", async () => {
    const files = {
      "node_modules/microsandbox/index.js": `const native = require(${JSON.stringify(nativeModule("0.7.2"))});
        module.exports = { ...native, Sandbox: { builder: (name) => new native.SandboxBuilder(name) } };`,
    };
    expect(await boot(files)).toMatch(/^unsupported .*Sandbox\.restore\(snap\.reference\)\.name\("w"\)\.restore\(\)/);
  });

  test("a package with no backend setter, as from 0.8 on, is refused by name", async () => {
    const files = { "node_modules/microsandbox/index.js": "exports.Sandbox = exports.LocalContext = class {};" };
    expect(await boot(files)).toMatch(/^unsupported .*0\.8 or later\. Import Sandbox from "microsandbox"/);
  });

  test("a strict program compiles without the package, and gets its real types with it", async () => {
    const good = `import { Sandbox, Snapshot, SnapshotHandle } from "msbsnap";
      import type { SaveOpts, SnapshotScope, SnapshotVerifyReport } from "msbsnap";
      const handle: SnapshotHandle = await Snapshot.get("base");
      const sb: Sandbox = await Sandbox.builder("w").cpus(1).fromSnapshot(handle).memory(256).create();
      const text: string = (await sb.shell("true")).stdout();
      const snap: Snapshot = await (await sb.waitForStatus("stopped")).snapshot(text);
      const opts: SaveOpts = { withImage: true };
      await (await (await Sandbox.get("w")).snapshot("b")).saveTo("out", opts);
      export const facts: [SnapshotScope, SnapshotVerifyReport] = [snap.scope, await snap.verify()];`;
    const bad = `import { Sandbox } from "msbsnap";
      Sandbox.builder("w").fromSnapshot("base").cpus("two");
      (await Sandbox.builder("w").cpus(1).create()).absent();`;
    const dir = project({ "good.ts": good, "bad.ts": bad });
    const tsc = join(ROOT, "node_modules/.bin/tsc");
    await must(tsc, [
      "-p",
      join(ROOT, "tsconfig.build.json"),
      "--outDir",
      join(dir, "node_modules/msbsnap/dist/types"),
    ]);
    const flags = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"];
    const errors = async (...files: string[]) => (await run(tsc, [...flags, ...files], { cwd: dir })).stdout;

    expect(await errors("good.ts")).toBe("");
    symlinkSync(join(MICROSANDBOX_MODULES, "microsandbox"), join(dir, "node_modules/microsandbox"));
    expect((await errors("good.ts", "bad.ts")).match(/^\S+?\(\d+/gm)).toEqual(["bad.ts(2", "bad.ts(3"]);
  });
});
