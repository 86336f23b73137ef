import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { defaultHomeOrAccount } from "../../../src/backend/choice.js";
import { ConfigError, InvalidArgumentError, setDefaultBackend } from "../../../src/sdk/index.js";
import { currentHome } from "../../support/home.js";

// Choosing sends no request, so none of these addresses is contacted.
const HOSTED = "https://api.microsandbox.dev";
const SECRET = "s3cret";
const profiles = {
  work: { backend: "cloud", url: "http://127.0.0.1:1/api/", api_key_ref: "env:WORK_KEY" },
  hosted: { backend: "cloud", api_key_ref: "inline: inline-key " },
  later: { kind: "remote", url: "http://127.0.0.1:1/api/", api_key_ref: "env:WORK_KEY" },
  desk: { kind: "local" },
  kindless: {},
  laptop: { backend: "local" },
  keyring: { backend: "cloud", api_key_ref: "keyring:msb:work" },
  bare: { backend: "cloud", api_key_ref: SECRET },
  keyless: { backend: "cloud" },
  odd: { backend: "edge", api_key_ref: `inline:${SECRET}` },
};
const WORK = { url: "http://127.0.0.1:1/api", apiKey: "work-key" };

function placeWith(env: Record<string, string>, active_profile?: string) {
  writeFileSync(join(currentHome(), "config.json"), JSON.stringify({ profiles, active_profile }));
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  return defaultHomeOrAccount();
}

beforeEach(() => void vi.stubEnv("WORK_KEY", "work-key\n"));
afterEach(() => {
  vi.unstubAllEnvs();
  setDefaultBackend(null);
});

test.each([
  [{}, undefined],
  [{ MSB_API_KEY: "key", MSB_API_URL: "http://127.0.0.1:1" }, undefined],
  [{ MSB_BACKEND: "local", MSB_PROFILE: "work" }, "work"],
  [{ MSB_PROFILE: "laptop" }, "work"],
  [{ MSB_PROFILE: "desk" }, "work"],
  [{ MSB_BACKEND: "", MSB_PROFILE: " " }, undefined],
])("%j with active profile %s is local", async (env, active) => {
  expect(await placeWith(env, active)).toMatchObject({ root: currentHome() });
});

test.each([
  [{ MSB_BACKEND: " Cloud ", MSB_API_KEY: "key" }, undefined, { url: HOSTED, apiKey: "key" }],
  [{ MSB_BACKEND: "cloud", MSB_API_KEY: "work-key", MSB_API_URL: WORK.url }, "hosted", WORK],
  [{ MSB_BACKEND: "cloud", MSB_PROFILE: "work" }, undefined, WORK],
  [{ MSB_PROFILE: "work" }, "laptop", WORK],
  [{}, "work", WORK],
  [{ MSB_BACKEND: "remote" }, "later", WORK],
  // A profile's key must not follow the environment's URL.
  [{ MSB_API_URL: WORK.url, MSB_API_KEY: "key" }, "hosted", { url: HOSTED, apiKey: "inline-key" }],
])("%j with active profile %s is the cloud", async (env, active, account) => {
  expect(await placeWith(env, active)).toEqual(account);
});

test("the program's choice comes first, until it is taken back", async () => {
  setDefaultBackend("local");
  expect(await placeWith({ MSB_BACKEND: "cloud", MSB_API_KEY: "key" })).toMatchObject({ root: currentHome() });
  setDefaultBackend({ kind: "cloud", profile: "work" });
  expect(await defaultHomeOrAccount()).toEqual(WORK);
  setDefaultBackend({ kind: "cloud", apiKey: "own" });
  expect(await defaultHomeOrAccount()).toEqual({ url: HOSTED, apiKey: "own" });
  setDefaultBackend(null);
  expect(await defaultHomeOrAccount()).toEqual({ url: HOSTED, apiKey: "key" });
});

test.each([
  [{ MSB_BACKEND: "edge" }, /MSB_BACKEND is "edge"/],
  [{ MSB_BACKEND: "cloud" }, /no API key/],
  [{ MSB_BACKEND: "cloud", MSB_PROFILE: "laptop" }, /not a cloud profile/],
  [{ MSB_PROFILE: "constructor" }, /no profile "constructor"/],
  [{ MSB_PROFILE: "work", WORK_KEY: "" }, /not set/],
  [{ MSB_PROFILE: "keyring" }, /is in a keyring/],
  [{ MSB_PROFILE: "bare" }, /no known prefix/],
  [{ MSB_PROFILE: "keyless" }, /missing/],
  [{ MSB_PROFILE: "kindless" }, /not valid/],
  [{ MSB_PROFILE: "odd" }, /not valid/],
  [{ MSB_BACKEND: "cloud", MSB_API_KEY: `${SECRET}\nmore` }, /API key/],
  [{ MSB_BACKEND: "cloud", MSB_API_KEY: "key", MSB_API_URL: `http://me:${SECRET}@127.0.0.1` }, /API URL/],
  [{ MSB_BACKEND: "cloud", MSB_API_KEY: "key", MSB_API_URL: SECRET }, /API URL/],
])("%j is an error, which does not fall back to local or repeat a secret", async (env, message) => {
  const error = await placeWith(env).catch((caught) => caught);
  expect(error).toBeInstanceOf(ConfigError);
  expect(error.message).toMatch(message);
  expect(inspect(error)).not.toContain(SECRET);
});

test.each([["cloud"], [undefined], [{ kind: "cloud" }], [{ kind: "cloud", apiKey: undefined }], [{ apiKey: "key" }]])(
  "setDefaultBackend(%j) is refused",
  (backend) => expect(() => setDefaultBackend(backend)).toThrow(InvalidArgumentError),
);

test("a backend that the settings do not allow is refused, and the other is not taken instead", async () => {
  writeFileSync(join(currentHome(), "config.json"), JSON.stringify({ profiles, allowed_backends: ["cloud"] }));
  await expect(defaultHomeOrAccount()).rejects.toThrow("does not allow the local backend");
  vi.stubEnv("MSB_PROFILE", "later");
  expect(await defaultHomeOrAccount()).toEqual(WORK);
});
