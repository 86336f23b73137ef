import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterEach, describe, expect, test, vi } from "vitest";
import { loadProfile } from "../../../src/profile/spec/load.js";
import { readSettings } from "../../../src/profile/spec/settings.js";
import { differences, profileStage, workspaceStage } from "../../../src/profile/spec/stage.js";
import { checkRecipe } from "../../../src/workspace/recipe.js";
import { ROOT, tempDir } from "../../support/home.js";

const IMAGE = { digest: `sha256:${"a".repeat(64)}`, platform: "linux/amd64" };
const npm = (name, version?) => ({ type: "npm", package: name, version });
const system = (name) => ({ type: "system", package: name });
const download = (url, sha256 = "b".repeat(64)) => ({ type: "system", url, sha256 });
const BASE = {
  image: "node:22",
  dependencies: [npm("typescript", "5.9.3"), system("jq"), download("https://example.com/a.deb")],
  postinstall: [{ cmd: "tsc", args: ["--version"] }, { cmd: "true" }],
  env: { B: "2", A: "1" },
};

const stageOf = async (profile, image = IMAGE, epoch = "") => profileStage(await loadProfile(profile), image, epoch);
const hashOf = async (...args: Parameters<typeof stageOf>) => (await stageOf(...args)).hash;

function saved(content: string | Buffer, name = "msbsnap.json", folder = tempDir()) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

describe("the hash", () => {
  // A change to any of these makes every user rebuild.
  test("keeps its golden values", async () => {
    const base = await stageOf(BASE);
    const recipe = { name: "w", repos: [{ provider: "github", repo: "acme/api", ref: "main" }], setupScript: "make\n" };
    expect({
      empty: await hashOf({ image: "alpine" }),
      base: base.hash,
      epoch: await hashOf(BASE, IMAGE, "2"),
      file: await hashOf({ image: "alpine", files: [{ source: saved("é\n", "motd"), path: "/etc/motd" }] }),
      workspace: workspaceStage(base, checkRecipe(recipe)).hash,
    }).toMatchInlineSnapshot(`
      {
        "base": "fb8faada69501a93256a983fecce76b555599b39807bcd267668ba4f29a6ff68",
        "empty": "4b6fb7c6210ad9d413817031bf292919416a0416f8bd311a8ba676e3e355479a",
        "epoch": "f1cba4275c62ecc492cf6b6bd15098f848ef789ba3a1238c749a89716225e989",
        "file": "88ee6f6b510bebb734c2f43a7ca615255eae53a54ac00517693197339442f65f",
        "workspace": "7c9f16fee7779d6133c5848afed7aaa45342ffb66a4ae9e32a92c9a3cd344c29",
      }
    `);
  });

  test.each([
    ["another name for the image", { image: "docker.io/library/node:22" }],
    ["settings of the build", { name: "x", pullPolicy: "never", stepTimeout: "1h", $schema: "x" }],
    ["defaults written out", { network: true, diskMiB: 4096, plugins: [], files: [], baseline: {} }],
    ["the order of variables", { env: { A: "1", B: "2" } }],
    [
      "a pin, and sudo: false",
      {
        postinstall: [
          { ...BASE.postinstall[0], pinned: true },
          { cmd: "true", sudo: false },
        ],
      },
    ],
    ["who declares what", { baseline: { postinstall: [BASE.postinstall[0]] }, postinstall: [BASE.postinstall[1]] }],
    [
      "a mirror, white space and the case of a digest",
      { dependencies: [npm(" typescript", "5.9.3 "), system(" jq "), download("https://m.test/b", "B".repeat(64))] },
    ],
  ])("ignores %s", async (_, change) => {
    expect(await hashOf({ ...BASE, ...change })).toBe(await hashOf(BASE));
  });

  test("ignores the order and repetition of dependencies, in any plugins", async () => {
    const all = [...BASE.dependencies, npm("Zed"), npm("@a/b", "^1"), system("10"), system("9"), system("g++")];
    const expected = await hashOf({ ...BASE, dependencies: all });
    const property = fc.asyncProperty(
      fc.shuffledSubarray(all, { minLength: all.length }),
      fc.shuffledSubarray(all),
      fc.nat(all.length),
      async (shuffled, repeated, cut) => {
        const plugins = [{ dependencies: repeated }, { dependencies: shuffled.slice(cut) }];
        expect(await hashOf({ ...BASE, dependencies: shuffled.slice(0, cut), plugins })).toBe(expected);
      },
    );
    await fc.assert(property, { seed: 7 });
  });

  test("changes with everything that affects the disk, and the change is named", async () => {
    const [tsc, last] = BASE.postinstall;
    const added = (dependency) => ({ ...BASE, dependencies: [...BASE.dependencies, dependency] });
    const cases = [
      [[BASE, { ...IMAGE, digest: `sha256:${"c".repeat(64)}` }], /^changed image .* to sha256:c{12} /],
      [[BASE, { ...IMAGE, platform: "linux/arm64" }], /^changed image .*arm64$/],
      [[BASE, IMAGE, "2"], /^added epoch 2$/],
      [[{ ...BASE, network: false }], /^changed network from on to off$/],
      [[{ ...BASE, diskMiB: 512 }], /^changed disk from 4096 MiB to 512 MiB$/],
      [[{ ...BASE, env: { A: "1", B: "3" } }], /^changed env B from sha256:/],
      [[added(system("git"))], /^added system git$/],
      [[added(npm("jq"))], /^added npm jq latest$/],
      [[added(download("https://example.com/a.deb", "d".repeat(64)))], /^added system sha256:d{12}$/],
      [[{ ...BASE, dependencies: BASE.dependencies.with(0, npm("typescript", "6")) }], /from 5.9.3 to 6$/],
      [[{ ...BASE, postinstall: [tsc] }], /^removed postinstall 2 true$/],
      [[{ ...BASE, postinstall: [tsc, last, last] }], /^added postinstall 3 true$/],
      [[{ ...BASE, postinstall: [last, tsc] }], /^changed postinstall 1 from tsc --version to true/],
      [[{ ...BASE, postinstall: [tsc, { ...last, sudo: true }] }], /to true \(as root\)$/],
      [[{ ...BASE, postinstall: [{ ...tsc, args: ["--version "] }, last] }], /to tsc "--version "$/],
      [[{ ...BASE, postinstall: [tsc, { ...last, args: [""] }] }], /to true ""$/],
    ];
    const base = await stageOf(BASE);
    const hashes = new Set([base.hash]);
    for (const [args, words] of cases) {
      const stage = await stageOf(...args);
      hashes.add(stage.hash);
      expect(differences(base.inputs, stage.inputs).join("; ")).toMatch(words);
    }
    expect(hashes.size).toBe(cases.length + 1);
  });

  test("covers a file's content and executable bit, found beside the plugin that names it", async () => {
    const folder = tempDir();
    mkdirSync(join(folder, "plugin"));
    saved('{"files":[{"source":"tool","path":"/bin/tool"}]}', "plugin/p.json", folder);
    const tool = saved("one", "plugin/tool", folder);
    const file = saved('{"image":"alpine","plugins":["plugin/p.json"]}', "msbsnap.json", folder);
    const hashes = [await hashOf(file)];
    writeFileSync(tool, "two");
    hashes.push(await hashOf(file));
    chmodSync(tool, 0o755);
    hashes.push(await hashOf(file));
    expect(new Set(hashes).size).toBe(3);
  });

  test("of a Workspace ignores its name and the order of its repositories", async () => {
    const base = await stageOf(BASE);
    const repos = [
      { provider: "github", repo: "acme/api" },
      { provider: "git", repo: "/srv/web.git" },
    ];
    const hash = (recipe, below = base) => workspaceStage(below, checkRecipe({ name: "a", repos, ...recipe })).hash;
    expect(hash({ name: "b", repos: repos.toReversed(), setupScript: " " })).toBe(hash({}));
    const others = [
      hash({ setupScript: "make" }),
      hash({ repos: repos.with(0, { ...repos[0], ref: "v1" }) }),
      hash({ repos: repos.with(0, { ...repos[0], provider: "gitlab" }) }),
      hash({}, await stageOf(BASE, IMAGE, "2")),
    ];
    expect(new Set([hash({}), ...others]).size).toBe(5);
  });
});

describe("floating inputs", () => {
  const floats = async (profile) => (await stageOf({ image: "alpine", ...profile })).floating;

  test.each(["1.2.3", "v1.2.3", "=1.2.3", "1.2.3-rc-1", "1.2.3-rc.1+b5"])("npm %s is exact", async (version) => {
    expect(await floats({ dependencies: [npm("a", version)] })).toEqual([]);
  });

  test.each([undefined, "next", "1.2", "^1.2.3", "1.2.x", "1.2.3 || 2.0.0", "https://example.com/a-1.2.3.tgz"])(
    "npm %s floats",
    async (version) => expect(await floats({ dependencies: [npm("a", version)] })).toEqual(["npm a"]),
  );

  test("named system packages float, and commands unless pinned or the baseline's", async () => {
    const profile = {
      dependencies: [system("jq"), download("https://example.com/a.deb")],
      baseline: { postinstall: [{ cmd: "a" }, { cmd: "b", pinned: false }] },
      plugins: [{ postinstall: [{ cmd: "c" }] }],
      postinstall: [{ cmd: "d", pinned: true }],
    };
    expect(await floats(profile)).toEqual(["system jq", "postinstall 2", "postinstall 3"]);
  });
});

describe("reading a profile", () => {
  test("gives the same for a file with a byte-order mark and CRLF", async () => {
    const text = `\uFEFF${JSON.stringify(BASE, null, "\t").replaceAll("\n", "\r\n")}\r\n`;
    expect(await hashOf(saved(text))).toBe(await hashOf(BASE));
  });

  test("merges the example's baseline and plugin", async () => {
    const plan = await loadProfile(join(ROOT, "examples/profiles/msbsnap.json"));
    expect(plan.system).toContain("docker.io");
    expect(plan.files.map(({ path }) => path)).toEqual(["/usr/local/bin/ensure-docker"]);
    expect(plan.postinstall.map(({ cmd }) => cmd)).toEqual(["chmod", "docker", "tsc"]);
  });

  test.each([
    [{ image: undefined }, 'missing key "image"'],
    [{ dependecies: [] }, 'unknown key "dependecies"'],
    [{ dependencies: ["jq"] }, '"dependencies.0"'],
    [{ dependencies: [{ type: "pip", package: "a" }] }, '"dependencies.0.type"'],
    [{ dependencies: [npm("a@1")] }, 'its version goes in "version"'],
    [{ dependencies: [npm("--force")] }, "expected a package name"],
    [{ dependencies: [npm("a", " ")] }, "expected a version"],
    [{ dependencies: [system("a; reboot")] }, "expected one package name"],
    [{ dependencies: [system("bash-")] }, "expected one package name"],
    [{ dependencies: [{ ...system("a"), version: "1" }] }, 'unknown key "dependencies.0.version"'],
    [{ dependencies: [download("http://example.com/a")] }, "expected an https:// URL"],
    [{ dependencies: [download("https://me:pw@example.com/a")] }, "no user name or password"],
    [{ dependencies: [download("https://example.com/a", "abc")] }, "64 hex digits"],
    [{ dependencies: [{ type: "system", url: "https://example.com/a" }] }, 'missing key "dependencies.0.sha256"'],
    [{ postinstall: [{ cmd: "npm ci" }] }, 'its arguments go in "args"'],
    [{ postinstall: [{ cmd: "a", args: ["\0"] }] }, "NUL"],
    [{ files: [{ source: "a", path: "/etc/../a" }] }, "absolute path"],
    [{ plugins: [{ image: "x" }] }, 'unknown key "plugins.0.image"'],
    [{ stepTimeout: "30" }, "with its unit"],
    [{ stepTimeout: "3 weeks" }, "at most a day"],
    [{ pullPolicy: "sometimes" }, '"pullPolicy"'],
    [
      { baseline: { dependencies: [npm("a", "1")] }, plugins: [{ name: "lint", dependencies: [npm("a")] }] },
      'The npm package a is "1" in the baseline and "latest" in lint',
    ],
    [{ env: { A: "1" }, plugins: [{ env: { A: "2" } }] }, 'The variable A is "2" in plugin 1 and "1" in the profile'],
    [{ env: { constructor: "1" } }, "cannot be named constructor"],
    [{ env: { ["__proto__"]: "1" } }, "cannot be named __proto__"],
    [{ plugins: ["absent.json"] }, "There is no file"],
    [{ files: [{ source: ".", path: "/a" }] }, "is not a regular file"],
  ])("refuses %j", async (change, message) => {
    await expect(loadProfile(saved(JSON.stringify({ image: "alpine", ...change })))).rejects.toThrow(message);
  });

  test.each([
    ['{"image":"a",\n"image":"b"}', "repeated on line 2"],
    ['{"image":"a",\n}', "line 2"],
    [Buffer.from('\uFEFF{"image":"a"}', "utf16le"), "not UTF-8"],
    [" ".repeat(2 ** 20 + 1), "larger than 1 MiB"],
  ])("names the fault in bad file %#", async (content, message) => {
    await expect(loadProfile(saved(content))).rejects.toThrow(message);
  });

  test("answers any JSON value in any place with a plan or an error of its own", async () => {
    const keys = ["dependencies", "postinstall", "env", "baseline", "diskMiB", "stepTimeout", "image", "name"];
    const value = fc.oneof(fc.jsonValue(), fc.array(fc.record({ type: fc.constant("system"), url: fc.jsonValue() })));
    const property = fc.asyncProperty(fc.constantFrom(...keys), value, async (key, content) => {
      await loadProfile({ image: "a", [key]: content }).catch((error) => expect(error).toHaveProperty("hint"));
    });
    await fc.assert(property, { seed: 7, numRuns: 500 });
  });
});

describe("settings", () => {
  const AGE = "SANDBOX_SNAPSHOT_FLOATING_MAX_AGE_MS";
  afterEach(() => vi.unstubAllEnvs());

  test.each([
    ["", 604_800_000],
    ["0", 0],
    [" 1500 ", 1500],
    ["7d", 604_800_000],
    ["1.5 hours", 5_400_000],
  ])("a maximum age of %j is %d ms", (text, expected) => {
    vi.stubEnv(AGE, text);
    expect(readSettings().maxAgeMs).toBe(expected);
  });

  test.each([
    [AGE, "-1"],
    [AGE, "soon"],
    [AGE, "1,000"],
    [AGE, "1".repeat(200)],
    ["SANDBOX_VCPUS", "0"],
    ["SANDBOX_VCPUS", "1.5"],
    ["SANDBOX_VCPUS", "256"],
  ])("%s=%s is refused", (name, text) => {
    vi.stubEnv(name, text);
    expect(readSettings).toThrow(`${name} cannot be`);
  });
});
