import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { ensure, Workspace } from "../../../src/sdk/index.js";
import { shell, writeProfile } from "../../support/fake-builder.js";
import { makeRepo, useGitConfig } from "../../support/git.js";
import { currentHome, tempDir } from "../../support/home.js";
import { msb, msbBinary, packImage } from "../../support/msb.js";
import { must } from "../../support/process.js";
import { BUSYBOX, busyboxRoot } from "../../support/vm.js";

const msb07 = (...args: string[]) => msb(args, "0.7.2");

test("msb 0.7, with no package, builds a profile and a Workspace, and restores the result by name", async () => {
  const root = await busyboxRoot();
  await must("chmod", ["755", root]);
  await msb07("load", "-i", await packImage(BUSYBOX, [root], { User: "1000", Entrypoint: ["false"] }));
  vi.stubEnv("MSB_PATH", msbBinary("0.7.2"));
  useGitConfig("");

  const bash = join(tempDir(), "bash");
  writeFileSync(bash, '#!/bin/sh\nexec sh "$@"\n', { mode: 0o755 });
  const file = writeProfile({
    image: BUSYBOX,
    diskMiB: 256,
    files: [{ source: bash, path: "/bin/bash" }],
    env: { WORD: "it's  $here" },
    postinstall: [{ ...shell('echo "$WORD" $(id -u) >/made'), sudo: true }],
  });
  const repos = [{ provider: "git", repo: makeRepo("api", { "AGENTS.md": "hello\n" }) }];
  await Workspace.create({ name: "api", repos, setupScript: 'echo "$WORD" $(id -u) >out' });

  const built = await ensure(file, { workspace: "api" });
  expect(built.outcome).toBe("rebuilt");
  expect(await ensure(file, { workspace: "api" })).toMatchObject({ outcome: "cache_hit", digest: built.digest });
  expect(await Workspace.instructions("api")).toMatchObject([{ text: "hello\n" }]);
  expect(readdirSync(join(currentHome(), "sandboxes")).filter((name) => !name.startsWith("."))).toEqual([]);

  // From 0.7.8 on, a restore would ask for the builder's folder of inputs.
  expect(readFileSync(join(built.path, "snapshot.json"), "utf8")).not.toContain("/mnt/msbsnap");

  onTestFinished(() => msb07("remove", "--force", "user"));
  await msb07("restore", built.name, "--name", "user", "--no-net");
  const script = "cat /made /workspace/out /workspace/repos/api/AGENTS.md; id -u; ls -A /mnt";
  expect(await msb07("exec", "user", "--", "sh", "-c", script)).toBe("it's  $here 0\nit's  $here 1000\nhello\n1000\n");
});
