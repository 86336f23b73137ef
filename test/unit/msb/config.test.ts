import { writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { defaultHomeOrAccount } from "../../../src/backend/choice.js";
import { readConfig } from "../../../src/msb/config.js";
import { currentSettings } from "../../../src/msb/home.js";
import { currentHome, tempDir } from "../../support/home.js";

// A test cannot write to /etc, so the administrator's file is read from elsewhere.
const managed = vi.hoisted(() => ({ file: "/absent" }));
vi.mock("../../../src/msb/config.js", async (original) => {
  const real = await original();
  return { ...real, readConfig: (file, other = managed.file) => real.readConfig(file, other) };
});
afterEach(() => {
  managed.file = "/absent";
  vi.unstubAllEnvs();
});

function write(settings: object, file = join(tempDir(), "settings.json")) {
  writeFileSync(file, JSON.stringify(settings));
  return file;
}
const asUser = (settings: object) => write(settings, join(currentHome(), "config.json"));

test("a relative path counts from the folder of the file that holds it", () => {
  asUser({ home: "data", paths: { snapshots: "../snaps", cache: "~/images" } });
  managed.file = write({ overrides: { paths: { sandboxes: "boxes" } } });
  expect(currentSettings().home).toMatchObject({
    root: join(currentHome(), "data"),
    snapshots: join(dirname(currentHome()), "snaps"),
    cache: join(homedir(), "images"),
    sandboxes: join(dirname(managed.file), "boxes"),
  });
});

test("the administrator's settings replace or clear the user's, one by one", () => {
  asUser({ home: "/mine", paths: { snapshots: "/my/snaps", cache: "/my/cache" } });
  managed.file = write({ version: 1, overrides: { home: "/ours", paths: { cache: null } } });
  expect(currentSettings().home).toMatchObject({ root: "/ours", snapshots: "/my/snaps", cache: "/ours/cache" });
});

test("the administrator's profile wins over the environment, and a cleared one leaves only MSB_BACKEND", async () => {
  asUser({ profiles: { work: { kind: "remote", api_key_ref: "inline:key" } } });
  vi.stubEnv("MSB_PROFILE", "work");
  managed.file = write({ overrides: { active_profile: null } });
  expect(await defaultHomeOrAccount()).toMatchObject({ root: currentHome() });
  vi.stubEnv("MSB_BACKEND", "cloud");
  vi.stubEnv("MSB_API_KEY", "other");
  expect(await defaultHomeOrAccount()).toMatchObject({ apiKey: "other" });
  managed.file = write({ overrides: { active_profile: "work", profiles: { work: { kind: "local" } } } });
  expect(await defaultHomeOrAccount()).toMatchObject({ root: currentHome() });
});

test("settings of a later version, or of the wrong shape, are refused", () => {
  expect(() => readConfig(write({ version: 2 }))).toThrow("only version 1");
  expect(() => readConfig("/absent", write({ version: 2 }))).toThrow(/only version 1.*administrator/);
  expect(() => readConfig("/absent", write({ overrides: { home: 1 } }))).toThrow('"overrides.home"');
});
