import { chownSync, mkdirSync, readdirSync, renameSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { doctor, Snapshot } from "../../../../src/sdk/index.js";
import { diskOf, makeDisk, makeSnapshot } from "../../../support/disks.js";
import { currentHome, tempDir, useHome } from "../../../support/home.js";
import { IMAGE, loadTinyImage } from "../../../support/msb.js";
import { BIN, cli, must } from "../../../support/process.js";
import { compileShim } from "../../../support/shims.js";
import { USER } from "../../../support/users.js";

const everything = (folder: string) => readdirSync(folder, { recursive: true }).toSorted();
const withImage = (name: string) => Snapshot.builder(name).fromDisk(makeDisk(), IMAGE).create();

async function failedChecks(env = {}) {
  const { status, stdout } = await cli(["doctor", "--json"], { env });
  expect(status).toBe(1);
  const failed = JSON.parse(stdout).checks.filter((check) => check.status === "failed");
  return Object.fromEntries(failed.map(({ name, detail }) => [name, detail]));
}

test("a machine with no home yet is tried, and gets none", async () => {
  const folder = currentHome();
  useHome(join(folder, "new"));
  const report = await doctor();
  expect(report).toMatchObject({ healthy: true, home: currentHome(), msbGeneration: null, problems: [] });
  expect(report.checks.at(-1)).toMatchObject({ name: "round trip", status: "ok" });
  expect(await cli(["doctor"])).toMatchObject({ status: 0, stdout: expect.stringContaining("Nothing needs mending") });
  expect(everything(folder)).toEqual([]);
});

test.each([
  ["0.6.18", "0.6"],
  ["0.7.2", "0.7"],
] as const)("a sound home of msb %s is named", async (version, msbGeneration) => {
  await loadTinyImage("tiny", version);
  await withImage("s");
  expect(await doctor()).toMatchObject({ healthy: true, msbGeneration });
});

test("what is broken is listed and left, and the commands that it gives mend it", async () => {
  await loadTinyImage();
  await withImage("sound");
  await withImage("cut");
  const moved = join(tempDir(), "it's moved");
  renameSync(currentHome(), moved);
  await must("chown", ["-R", `${USER}:${USER}`, useHome(moved)]);
  truncateSync(diskOf(await Snapshot.open("cut")), 5);
  await makeSnapshot("imageless");
  mkdirSync(join(moved, "snapshots/.msbsnap-staging-dead"));
  chownSync(join(moved, "snapshots/.msbsnap-staging-dead"), USER, USER);
  chownSync(diskOf(await Snapshot.open("sound")), 0, 0);

  const before = everything(moved);
  const { healthy, problems } = await doctor();
  expect([healthy, problems.map(({ kind }) => kind).toSorted()]).toEqual([
    false,
    ["image", "leftover", "owner", "snapshot", "vmdk"],
  ]);
  expect(await cli(["doctor"])).toMatchObject({ status: 1, stdout: expect.stringContaining("5 things need mending") });
  expect(everything(moved)).toEqual(before);

  for (const { fix } of problems.filter(({ kind }) => kind !== "image")) {
    const command = fix.split("`").at(-2);
    await must("sh", ["-c", `msbsnap() { node ${BIN} "$@"; }; sudo() { "$@"; }; ${command}`]);
  }
  expect((await doctor()).problems).toMatchObject([{ kind: "image", fix: expect.stringContaining("msb pull") }]);
});

test("a home that cannot be written to fails that check", async () => {
  const home = currentHome();
  await must("mount", ["-t", "tmpfs", "-o", "ro", "none", home]);
  onTestFinished(async () => void (await must("umount", [home])));
  expect(await failedChecks()).toEqual({ writing: expect.stringContaining("EROFS") });
});

test("locks that keep nobody out fail", async () => {
  const LD_PRELOAD = await compileShim("int flock(int fd, int how) { return 0; }");
  expect(await failedChecks({ LD_PRELOAD })).toEqual({ locks: expect.stringContaining("granted twice") });
});

test.each([
  ["koffi", "system calls"],
  ["blake", "blake3"],
])("a native module that does not load is named: %s", async (module, check) => {
  const preload = join(tempDir(), "break.cjs");
  writeFileSync(
    preload,
    `const { dlopen } = process;
    process.dlopen = (module, file, ...rest) => {
      if (file.includes("${module}")) throw new Error("wrong ELF class");
      return dlopen(module, file, ...rest);
    };`,
  );
  expect(await failedChecks({ NODE_OPTIONS: `--require ${preload}` })).toHaveProperty([check]);
  expect(everything(currentHome())).toEqual([]);
});
