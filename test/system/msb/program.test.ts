import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { driverFor } from "../../../src/msb/driver.js";
import { generationOf } from "../../../src/msb/generation.js";
import { currentSettings } from "../../../src/msb/home.js";
import { findProgram } from "../../../src/msb/program.js";
import { openDatabase } from "../../../src/os/sqlite.js";
import { ensure } from "../../../src/sdk/index.js";
import { shell, writeProfile } from "../../support/fake-builder.js";
import { currentHome, tempDir, useHome } from "../../support/home.js";
import { IMAGE, loadTinyImage, msb, msbBinary } from "../../support/msb.js";
import { cli } from "../../support/process.js";
import { MICROSANDBOX_MODULES } from "../../support/vm.js";

const VERSIONS = ["0.6.18", "0.7.2"] as const;
const found = () => findProgram(currentSettings().home);
const onPath = (...versions) => vi.stubEnv("PATH", versions.map((version) => dirname(msbBinary(version))).join(":"));
afterEach(() => void vi.unstubAllEnvs());

test.each(VERSIONS)("of several programs, the one that fits a home of %s is taken", async (version) => {
  await msb(["list"], version);
  for (const order of [VERSIONS, VERSIONS.toReversed()]) {
    onPath(...order);
    expect(await found()).toEqual({ path: msbBinary(version), version });
  }
  await expect((await driverFor(currentSettings().home)).remove("absent")).resolves.toBeUndefined();
});

test("a new home takes its own program before that on PATH, and asking leaves it untouched", async () => {
  onPath("0.6.18");
  mkdirSync(join(currentHome(), "bin"));
  symlinkSync(msbBinary("0.7.2"), join(currentHome(), "bin/msb"));
  expect((await found()).version).toBe("0.7.2");
  expect(readdirSync(currentHome())).toEqual(["bin"]);
});

test("a build never runs an msb that would migrate the home", async () => {
  await loadTinyImage();
  vi.stubEnv("MSB_PATH", msbBinary("0.7.2"));
  await expect(
    ensure({ image: IMAGE, pullPolicy: "never", network: false, postinstall: [shell("true")] }),
  ).rejects.toMatchObject({
    code: "runtime_missing",
    problem: expect.stringContaining("(0.7.2) would migrate it"),
  });
  expect(generationOf(currentSettings().home)).toBe("0.6");
});

test("within one line of msb too, a home that is a migration behind or ahead is refused", async () => {
  for (const [change, problem] of [
    ["DELETE FROM seaql_migrations WHERE version LIKE '%snapshot_groups'", "would migrate it"],
    ["INSERT INTO seaql_migrations VALUES ('m20990101_000001_later', 0)", "is too old for it"],
  ]) {
    useHome();
    await msb(["list"], "0.7.2");
    openDatabase(join(currentHome(), "db/msb.db")).exec(change).close();
    onPath("0.7.2");
    await expect(found()).rejects.toThrow(problem);
  }
});

test("the package's own program is found, and a missing or foreign one is named", async () => {
  await loadTinyImage("tiny", "0.7.2");
  const file = writeProfile({ image: IMAGE, postinstall: [shell("true")] });
  vi.stubEnv("PATH", tempDir());
  const { stderr } = await cli(["ensure", file], { env: { NODE_PATH: MICROSANDBOX_MODULES } });
  expect(stderr).toMatch(/microsandbox-linux-x64-gnu\/bin\/msb \(0\.6\.18\) is too old/);
  await expect(found()).rejects.toThrow("Building needs msb");
  vi.stubEnv("MSB_PATH", "/absent/msb");
  await expect(found()).rejects.toThrow("/absent/msb was not found");
  vi.stubEnv("MSB_PATH", "/bin/true");
  await expect(found()).rejects.toThrow("did not say which version");
});
