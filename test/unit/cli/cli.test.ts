import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { diskOf, flipBit, makeDisk, makeSnapshot, PINNED_IMAGE, smallLayout, stateOf } from "../../support/disks.js";
import { currentHome, ROOT, tempDir, useHome } from "../../support/home.js";
import { cli, cliJson, must } from "../../support/process.js";

const create = (name: string, ...flags: string[]) =>
  cli(["create", name, "--from-disk", makeDisk(), "--image", PINNED_IMAGE, ...flags]);

test("create and load end with the digest and then the path", async () => {
  const [digest, path] = (await create("s")).stdout.trim().split("\n");
  expect(path).toBe(join(currentHome(), "snapshots/s"));
  const { bytes } = await cli(["save", digest, "-"]);
  useHome();
  expect((await cli(["load", "-"], { input: bytes })).stdout).toBe(
    `${digest}\n${join(currentHome(), "snapshots/s")}\n`,
  );
});

test("verify gives each target its result, the gravest status, and writes nothing", async () => {
  const { digest } = await makeSnapshot("good");
  flipBit(diskOf(await makeSnapshot("bad")));
  await create("bare", "--no-integrity");
  const archive = join(tempDir(), "good.tar.zst");
  await cliJson(["save", "good", archive]);
  const before = stateOf(currentHome());
  const status = async (...args: string[]) => (await cli(["verify", ...args], { input: readFileSync(archive) })).status;

  expect(await status("good", archive, "-", "--expect", digest)).toBe(0);
  expect(await status(archive, "--expect", `sha256:${"0".repeat(64)}`)).toBe(4);
  expect(await status("good", "bare")).toBe(5);
  expect(await status("bare", "--allow-unrecorded")).toBe(0);
  expect(await status("bare", "absent")).toBe(3);
  expect(await status("--all")).toBe(4);
  expect(await status()).toBe(2);
  const results = JSON.parse((await cli(["verify", "good", "bad", "bare", "absent", "--json"])).stdout);
  expect(results.map((result) => result.status)).toEqual(["verified", "damaged", "unrecorded", "not_found"]);
  expect(results[2].not_checked).toEqual(["upper.ext4: no hash was recorded in its descriptor"]);
  expect(stateOf(currentHome())).toEqual(before);
});

test.each([
  [["inspect", "absent"], 3],
  [["load", "absent.tar"], 3],
  [["create", "x"], 2],
  [["create", "x", "--from", "box", "--label", "bare"], 2],
  [["list", "--label", "k=1", "--label", "k=2"], 2],
  [["prune", "--keep-last", "0", "--label", "k=1", "--label", "k=2"], 2],
  [["save", "only-one"], 2],
  [["lst"], 2],
])("%j fails with one line and status %i", async (args, status) => {
  expect(await cli(args)).toMatchObject({
    status,
    stdout: "",
    stderr: expect.stringMatching(/^error: .+[.?)] .+\.\n$/),
  });
});

test("a failure under --json is JSON too", async () => {
  expect(JSON.parse((await cli(["inspect", "absent", "--format", "json"])).stdout).error.code).toBe(
    "snapshot_not_found",
  );
});

test("every command's help has examples", async () => {
  const commands = [
    ...(await cli(["--help"])).stdout.split("Examples:")[0].matchAll(/^ {2}(?!help|msbsnap)([a-z]+)/gm),
  ].map((match) => match[1]);
  expect(commands).toEqual(
    expect.arrayContaining(["create", "list", "inspect", "verify", "remove", "reindex", "save", "load", "prune"]),
  );
  for (const command of commands)
    expect((await cli([command, "--help"])).stdout).toContain(`Examples:\n  msbsnap ${command}`);
});

test("labels cannot drive the terminal", async () => {
  await makeSnapshot("s", smallLayout(), (builder) => builder.label("k", "\u001b[2J\nx"));
  expect((await cli(["inspect", "s"])).stdout).toContain(String.raw`k=\u001b[2J\u000ax`);
});

test("remove takes a parent and its child in either order", async () => {
  await makeSnapshot("base");
  await create("kid", "--parent", "base");
  expect(await cli(["rm", "base", "kid", "-q"])).toMatchObject({ status: 0, stdout: "" });
  expect(await cliJson(["ls"])).toEqual([]);
});

test("V8 takes the bytecode that a command saved, also after a run under other flags", async () => {
  await must(process.execPath, ["--no-opt", "bin/msbsnap.js", "tree"], { cwd: ROOT });
  await cli(["tree"]);
  const script = "require('./bin/bundle.js').load(['tree']).cachedDataRejected";
  expect(await must(process.execPath, ["-p", script], { cwd: ROOT })).toBe("false\n");
});
