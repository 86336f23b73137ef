// The package as a stranger gets it: packed from the tracked files, and installed outside the checkout by each installer.
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { beforeAll, describe, expect, test } from "vitest";
import { currentHome, fixture, ROOT, tempDir } from "../support/home.js";
import { stoppedSandbox } from "../support/msb.js";
import { must, run } from "../support/process.js";

const PROGRAM = `
import { Sandbox, Snapshot, SnapshotHandle, UnsupportedError } from "msbsnap";
import type { SaveOpts, SnapshotScope, SnapshotVerifyReport } from "msbsnap";

const handle: SnapshotHandle = await Snapshot.load(process.argv[2] as string);
const snapshot: Snapshot = await handle.open();
const options: SaveOpts = { plainTar: false };
await snapshot.saveTo("copy.tar.zst", options);
const scope: SnapshotScope = snapshot.scope;
const report: SnapshotVerifyReport = await snapshot.verify();
const refusal: unknown = await Snapshot.builder("s").fromSandbox("box").resumable().create().catch((error) => error);
// @ts-expect-error The types are real ones.
snapshot.sizeBytes satisfies number;
console.log(scope, report.upper.kind, refusal instanceof UnsupportedError, typeof Sandbox.builder);
`;
const ARCHIVE = fixture("0.6.18-clean.tar.zst");
const PRINTED = "disk verified true function\n";

/** What .ci/install put there. */
const toolFolder = (name: string) => join(ROOT, ".cache", name, "node_modules/.bin");

let checkout: string;
let tarball: string;
let traps: string;

beforeAll(async () => {
  checkout = tempDir();
  for (const file of (await must("git", ["ls-files"], { cwd: ROOT })).trim().split("\n"))
    cpSync(join(ROOT, file), join(checkout, file));
  const git = (...args: string[]) =>
    must("git", ["-c", "user.name=test", "-c", "user.email=test@localhost", ...args], { cwd: checkout });
  for (const args of [["init"], ["add", "."], ["commit", "-m", "all"]]) await git(...args);
  symlinkSync(join(ROOT, "node_modules"), join(checkout, "node_modules"));
  tarball = join(checkout, (await must("npm", ["pack", "--silent"], { cwd: checkout })).trim().split("\n").at(-1));

  traps = tempDir();
  for (const name of ["cc", "c++", "gcc", "g++", "make", "python", "python3"])
    writeFileSync(join(traps, name), "#!/bin/sh\nexit 127\n", { mode: 0o755 });
});

/** An empty project on a machine with this Node and installer, and no compiler. */
function projectWith(installer: string, node: number) {
  const cwd = tempDir();
  const tools = [installer, `node${node}`].map(toolFolder);
  for (const folder of tools) expect(existsSync(folder), `${folder} comes from .ci/install`).toBe(true);
  const env = {
    ...Object.fromEntries(Object.keys(process.env).flatMap((name) => (name.startsWith("npm_") ? [[name]] : []))),
    PATH: [traps, ...tools, join(cwd, "node_modules/.bin"), "/usr/bin", "/bin"].join(":"),
    NODE_PATH: undefined,
    // In CI, Yarn and pnpm refuse to write a lockfile.
    CI: undefined,
  };
  writeFileSync(join(cwd, "package.json"), '{"name":"user","type":"module"}');
  const viaYarn = (words: string[]) => (installer === "yarn" ? ["yarn", ...words] : words);
  const options = { cwd, env };
  return {
    cwd,
    options,
    exec: (...words: string[]) => must("env", viaYarn(words), options),
    attempt: (...words: string[]) => run("env", viaYarn(words), options),
  };
}

type Project = ReturnType<typeof projectWith>;

async function installed(installer: string, node: number, ...flags: string[]) {
  const project = projectWith(installer, node);
  const command = installer.replace(/\d+$/, "");
  const { status, stdout, stderr } = await run(command, ["add", ...flags, `msbsnap@file:${tarball}`], project.options);
  expect(status, stdout + stderr).toBe(0);
  return project;
}

/** Uses every native part, on the calling thread and on the pool's. */
async function expectWorks({ cwd, exec }: Project) {
  await stoppedSandbox("worker", { greeting: "hello" });
  await exec("msbsnap", "create", "base", "--from", "worker");
  await exec("msbsnap", "save", "base", "base.tar.zst");
  await must("zstd", ["--test", "base.tar.zst"], { cwd });
  expect(await exec("msbsnap", "verify", "base.tar.zst")).toContain("base.tar.zst: verified");
  await exec("msbsnap", "remove", "base");
  await exec("msbsnap", "load", "base.tar.zst");
  expect(await exec("msbsnap", "cat", "base", "/greeting")).toBe("hello");
  await exec("msbsnap", "workspace", "add", "api", "--repo", "github:acme/api");
  expect(await exec("msbsnap", "workspace", "list")).toContain("api");

  await build({ stdin: { contents: PROGRAM, loader: "ts" }, outfile: join(cwd, "program.js") });
  expect(await exec("node", "program.js", ARCHIVE)).toBe(PRINTED);
  expect(await exec("msbsnap", "list")).toContain("clean");
  // The index passes over its own failures, so only its file shows that it was written.
  expect(readFileSync(join(currentHome(), "msbsnap/index-v1.db"), "latin1")).toContain("snapshots/base");
}

test.each([
  ["npm11", 20, "--ignore-scripts"],
  ["npm11", 22],
  ["npm12", 24],
  ["pnpm10", 20],
  ["pnpm10", 22],
  ["pnpm12", 24],
  ["yarn", 20],
  ["yarn", 24],
  ["bun", 20],
  ["bun", 24],
])("after %s on Node %i, everything works", async (installer, node, ...flags) => {
  const project = await installed(installer, node, ...flags);
  expect(await project.exec("node", "--version")).toContain(`v${node}.`);
  expect(existsSync(join(project.cwd, ".pnp.cjs"))).toBe(installer === "yarn");
  await expectWorks(project);
});

// On Node 20 npm picks better-sqlite3 12, and from a lockfile it tries to build 13 as well. Neither may be needed.
test.each([20, 24])("after npm 11's ci on Node %i, everything works", async (node) => {
  const project = projectWith("npm11", node);
  await project.exec("npm", "install", "--package-lock-only", tarball);
  await project.exec("npm", "ci");
  await expectWorks(project);
});

test.each([
  ["npm11", 20],
  ["npm12", 24],
])("the README's line installs from a git URL with %s on Node %i", async (installer, node) => {
  const [line] = /^npm install .*git\+file:\S+/m.exec(readFileSync(join(ROOT, "README.md"), "utf8"));
  const project = projectWith(installer, node);
  await project.exec(...line.replace(/git\+file:\S+/, `git+file://${checkout}`).split(" "));
  await expectWorks(project);
});

describe("an installed package", () => {
  let project: Project;
  const inPackage = (path: string) => join(project.cwd, "node_modules/msbsnap", path);

  beforeAll(async () => void (project = await installed("npm12", 24)));

  test("has types, and does not bring microsandbox", async () => {
    writeFileSync(join(project.cwd, "program.ts"), PROGRAM);
    const strict = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"];
    await project.exec(join(ROOT, "node_modules/.bin/tsc"), ...strict, "program.ts");
    expect(await project.exec("node", "program.js", ARCHIVE)).toBe(PRINTED);
    expect(existsSync(join(project.cwd, "node_modules/microsandbox"))).toBe(false);
  });

  test("uses better-sqlite3, and not what stands in for it", async () => {
    const program = `import("msbsnap").then(({ Workspace }) => Workspace.list())
      .then(() => console.log(process.report.getReport().sharedObjects.join()))`;
    await project.exec("node", inPackage("bin/msbsnap.js"), "workspace", "add", "api", "--repo", "github:acme/api");
    expect(await project.exec("node", "-e", program)).toContain("better-sqlite3/prebuilds");
  });

  test("saves its bytecode on its first short run, and V8 takes it", async () => {
    const saved = () => readdirSync(inPackage("dist")).filter((name) => name.includes("bytecode"));
    for (const name of saved()) rmSync(inPackage(`dist/${name}`));
    writeFileSync(join(project.cwd, "long-run.cjs"), "process.uptime = () => 60;");
    await project.exec("node", "--require", "./long-run.cjs", inPackage("bin/msbsnap.js"), "--version");
    expect(saved()).toEqual([]);
    await project.exec("msbsnap", "--version");
    expect(saved()).toHaveLength(1);
    const script = `require(${JSON.stringify(inPackage("bin/bundle.js"))}).load([]).cachedDataRejected`;
    expect(await project.exec("node", "-p", script)).toBe("false\n");
  });

  test.each(["esm", "cjs"] as const)("bundled as %s, asks to be external, and then works", async (format) => {
    const outfile = join(project.cwd, `out/app.${format === "esm" ? "mjs" : "cjs"}`);
    const contents = `import { Snapshot } from "msbsnap";
      console.log("started");
      Snapshot.load(process.argv[2]).then(() => console.log("loaded"));`;
    const bundled = async (external: string[]) => {
      const stdin = { contents, resolveDir: project.cwd };
      await build({ stdin, outfile, format, external, bundle: true, platform: "node", logLevel: "silent" });
      return project.attempt("node", outfile, ARCHIVE);
    };
    expect(await bundled([])).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining("as external") });
    expect(await bundled(["msbsnap"])).toMatchObject({ status: 0, stdout: "started\nloaded\n" });
  });

  test("says that Windows is not supported", async () => {
    const windows = [
      "node",
      "--import",
      'data:text/javascript,Object.defineProperty(process,"platform",{value:"win32"})',
    ];
    expect(await project.attempt(...windows, inPackage("bin/msbsnap.js"), "list")).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/^error: msbsnap does not support Windows.*\n$/),
    });
    const program = 'import("msbsnap").catch((error) => console.log(error.code, error.message))';
    expect(await project.exec(...windows, "-e", program)).toMatch(/^unsupported msbsnap does not support Windows/);
  });
});

describe("what cannot load is named in one line", () => {
  const expectOneLine = (result, words: string) =>
    expect(result).toMatchObject({ status: 1, stderr: expect.stringMatching(new RegExp(`^error: .*${words}.*\n$`)) });

  test.each([
    ["@koromix", "koffi"],
    [`@napi-rs/blake-hash-linux-${process.arch}-gnu`, "blake-hash"],
  ])("without %s", async (folder, name) => {
    const project = await installed("npm12", 24);
    rmSync(join(project.cwd, "node_modules", folder), { recursive: true });
    expectOneLine(await project.attempt("msbsnap", "load", ARCHIVE), `${name}.*optional dependencies`);
  });

  test("on Node 20 without the system's libraries", async () => {
    const project = await installed("pnpm10", 20);
    // The loader stops at the first file of the name.
    const empty = join(project.cwd, "libraries");
    mkdirSync(empty);
    for (const name of ["libzstd.so.1", "libsqlite3.so.0"]) writeFileSync(join(empty, name), "");
    const cli = join(project.cwd, "node_modules/msbsnap/bin/msbsnap.js");
    const msbsnap = (...args: string[]) => project.attempt(`LD_LIBRARY_PATH=${empty}`, "node", cli, ...args);
    expectOneLine(await msbsnap("load", ARCHIVE), "no libzstd.*Node 22");
    expectOneLine(await msbsnap("workspace", "add", "api", "--repo", "github:acme/api"), "no libsqlite3.*Node 22");
    expect(await msbsnap("list")).toMatchObject({ status: 0 });
  });
});
