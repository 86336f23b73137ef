// The package as a stranger gets it: packed from the committed files, and installed outside the checkout.
import { cpSync, existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { fixture, ROOT, tempDir } from "../support/home.js";
import { must } from "../support/process.js";

const PROGRAM = `
import { Sandbox, Snapshot, SnapshotHandle, UnsupportedError } from "msbsnap";
import type { SaveOpts, SnapshotScope, SnapshotVerifyReport } from "msbsnap";

const handle: SnapshotHandle = await Snapshot.load(process.argv[2] as string);
const snapshot: Snapshot = await handle.open();
const options: SaveOpts = { plainTar: true };
await snapshot.saveTo("copy.tar", options);
const scope: SnapshotScope = snapshot.scope;
const report: SnapshotVerifyReport = await snapshot.verify();
const refusal: unknown = await Snapshot.builder("s").fromSandbox("box").resumable().create().catch((error) => error);
// @ts-expect-error The types are real ones.
snapshot.sizeBytes satisfies number;
console.log(scope, report.upper.kind, refusal instanceof UnsupportedError, typeof Sandbox.builder);
`;

let tarball: string;

beforeAll(async () => {
  const checkout = tempDir();
  for (const file of (await must("git", ["ls-files"], { cwd: ROOT })).trim().split("\n"))
    cpSync(join(ROOT, file), join(checkout, file));
  symlinkSync(join(ROOT, "node_modules"), join(checkout, "node_modules"));
  tarball = join(checkout, (await must("npm", ["pack", "--silent"], { cwd: checkout })).trim().split("\n").at(-1));
});

/** Compiling the native modules again would take minutes, so the checkout's builds stand in where no prebuilt one ships. */
function borrowNativeBuilds(project: string) {
  for (const name of ["zstd-napi", "better-sqlite3"]) {
    const [ours, theirs] = [ROOT, project].map((root) => join(root, "node_modules", name));
    const major = (folder: string) =>
      JSON.parse(readFileSync(join(folder, "package.json"), "utf8")).version.split(".")[0];
    if (major(ours) === major(theirs))
      cpSync(join(ours, "build/Release"), join(theirs, "build/Release"), { recursive: true });
  }
}

test.each([
  [process.version, dirname(process.execPath)],
  ["v24", join(ROOT, ".cache/node24/node_modules/.bin")],
])("it installs, type-checks and runs on Node %s", async (version, bin) => {
  const project = tempDir();
  const options = { cwd: project, env: { PATH: `${bin}:${process.env.PATH}` } };
  expect(await must("node", ["--version"], options)).toContain(version);
  writeFileSync(join(project, "package.json"), '{"type":"module"}');
  await must("npm", ["install", "--ignore-scripts", "--prefer-offline", tarball], options);
  borrowNativeBuilds(project);
  expect(existsSync(join(project, "node_modules/microsandbox"))).toBe(false);

  writeFileSync(join(project, "program.ts"), PROGRAM);
  const strict = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"];
  await must(join(ROOT, "node_modules/.bin/tsc"), [...strict, "program.ts"], options);
  expect(await must("node", ["program.js", fixture("0.6.18-clean.tar.zst")], options)).toBe(
    "disk verified true function\n",
  );
  const msbsnap = (...args: string[]) => must(join(project, "node_modules/.bin/msbsnap"), args, options);
  expect(await msbsnap("verify", "copy.tar")).toContain("copy.tar: verified");
  expect(await msbsnap("list")).toContain("clean");
  // The index passes over its own failures, so only its file shows that SQLite works.
  expect(readFileSync(join(process.env.MSB_HOME, "msbsnap/index-v1.db"), "latin1")).toContain("snapshots/clean");
});
