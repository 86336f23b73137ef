import { existsSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, beforeEach, expect, test, vi } from "vitest";
import { currentSettings } from "../../../src/msb/home.js";
import { runtimeAt } from "../../../src/msb/runtime.js";
import { ensure, Workspace } from "../../../src/sdk/index.js";
import { BUILDER_IMAGE, builderImage, makeDeb, sha256 } from "../../support/builder-image.js";
import { shell, writeProfile } from "../../support/fake-builder.js";
import { commit, makeRepo, servePrivately, useGitConfig } from "../../support/git.js";
import { tempDir, useHome } from "../../support/home.js";
import { serveHttps } from "../../support/https.js";
import { msb } from "../../support/msb.js";
import { BIN, cliJson, run, start } from "../../support/process.js";
import { useMicrosandbox } from "../../support/vm.js";

useMicrosandbox();
const home = tempDir();
const PASSWORD = "pw-5f0c9a1e77";
const profile = (declarations) => writeProfile({ image: BUILDER_IMAGE, diskMiB: 256, ...declarations });
const sandboxes = async () => (await runtimeAt(currentSettings().home).Sandbox.list()).sandboxes;
const snapshots = () => (existsSync(join(home, "snapshots")) ? readdirSync(join(home, "snapshots")) : []);

beforeAll(async () => {
  useHome(home);
  await msb(["load", "-i", await builderImage()]);
});
beforeEach(() => void useHome(home));

test("builds a profile with apt and npm, then a Workspace on it, and the result boots", async () => {
  const extra = (await makeDeb(tempDir(), "extra", "4.0", "libgreet")).data;
  const { origin, env } = await serveHttps({ "/download?id=1": extra });
  const tool = join(tempDir(), "tool");
  writeFileSync(tool, '#!/bin/sh\necho "tool $*"\n', { mode: 0o755 });
  const file = profile({
    baseline: {
      dependencies: [{ type: "system", package: "greeter" }],
      files: [{ source: tool, path: "/usr/local/bin/tool" }],
    },
    plugins: [{ dependencies: [{ type: "npm", package: "shout", version: "file:/srv/npm/shout.tgz" }] }],
    dependencies: [{ type: "system", url: `${origin}/download?id=1`, sha256: sha256(extra) }],
    env: { WORD: "a  $b" },
    postinstall: [
      { ...shell('tool "$WORD" | shout >/made; id -un >>/made; sleep 3600 &'), sudo: true },
      shell("test $(id -u) = 1000"),
    ],
  });

  const base = await cliJson(["ensure", file], { env });
  expect(base).toMatchObject({ outcome: "rebuilt", versions: { "system greeter": "2.1-1", "npm shout": "3.0.0" } });
  expect(await ensure(file)).toMatchObject({ outcome: "cache_hit", digest: base.digest });

  const repo = makeRepo("api.git", { "RULES.md": "private-content\n" });
  writeFileSync(join(repo, "run"), "#!/bin/sh\necho ran\n", { mode: 0o755 });
  symlinkSync("RULES.md", join(repo, "AGENTS.md"));
  commit(repo, {});
  const host = await servePrivately(repo, PASSWORD);
  useGitConfig(`[url "http://me:${PASSWORD}@${host}/"]\ninsteadOf = https://github.com/acme/`);
  const setupScript =
    '[[ $PWD = "$MSBSNAP_WORKSPACE_ROOT" ]]\r\n"$MSBSNAP_REPOS_ROOT/api/run" | shout >repos/api/out\r\n';
  await Workspace.create({ name: "api", repos: [{ provider: "github", repo: "acme/api" }], setupScript });
  const lines = [];
  const built = await ensure(file, { workspace: "api", onLog: (line) => lines.push(line) });
  expect(lines).toContain(`==> boot ${base.name}`);
  expect(lines.join("\n")).not.toContain("install");
  expect(await sandboxes()).toEqual([]);
  expect(await Workspace.instructions("api")).toEqual([
    { directory: "/workspace/repos/api", text: "private-content\n", truncated: false },
  ]);

  const onDisk = async (text) => (await run("grep", ["-qaF", text, join(built.path, "upper.ext4")])).status;
  expect([await onDisk("https://github.com/acme/api.git"), await onDisk(PASSWORD)]).toEqual([0, 1]);
  await msb(["snapshot", "verify", built.path]);

  const { Sandbox } = runtimeAt(currentSettings().home);
  const sandbox = await Sandbox.builder("user").fromSnapshot(built.path).pullPolicy("never").disableNetwork().create();
  try {
    const output = await sandbox.shell(
      "greeter; libgreet; extra; cat /made; cd /workspace/repos/api; cat out; stat -c %U:%a . run .git/config; ls /mnt",
    );
    expect(output.stdout() + output.stderr()).toBe(
      "greeter 2.1-1\nlibgreet 1.0\nextra 4.0\nTOOL A  $B\nroot\nRAN\ndev:755\ndev:755\ndev:644\n",
    );
  } finally {
    await sandbox.destroy({ force: true });
  }
});

test("a killed builder's sandbox stops, is removed by the next build, and a failed step captures nothing", async () => {
  const before = snapshots();
  const { child, done } = start(process.execPath, [
    BIN,
    "ensure",
    profile({ postinstall: [shell("echo $((6 * 7))-up; sleep 3600")] }),
  ]);
  let log = "";
  child.stderr.on("data", (text) => (log += text));
  await vi.waitUntil(() => log.includes("42-up") || child.exitCode !== null, { timeout: 600_000, interval: 500 });
  child.kill("SIGKILL");
  expect((await done).signal).toBe("SIGKILL");
  await expect
    .poll(sandboxes, { timeout: 60_000, interval: 500 })
    .toMatchObject([{ status: expect.not.stringMatching(/running|draining/) }]);

  await expect(ensure(profile({ dependencies: [{ type: "system", package: "greet.r" }] }))).rejects.toMatchObject({
    step: "install system packages",
    output: expect.stringContaining("Unable to locate package greet.r"),
  });
  expect([await sandboxes(), snapshots()]).toEqual([[], before]);
});

test("an abort ends the running step and its sandbox", async () => {
  const stop = new AbortController();
  const onLog = (line) => line === "up" && stop.abort("enough");
  const file = profile({ postinstall: [shell("echo up; sleep 3600")] });
  await expect(ensure(file, { signal: stop.signal, onLog })).rejects.toBe("enough");
  expect(await sandboxes()).toEqual([]);
});
